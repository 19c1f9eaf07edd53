//go:build linux

package jailenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
)

// In some Landlock-only jails a command can change the modes of the user's files, and change them back.
func TestWhatCannotBeCheckedIsHidden(t *testing.T) {
	t.Parallel()
	withoutRoot := func(cmd *exec.Cmd) error {
		if os.Geteuid() == 0 {
			other := []syscall.SysProcIDMap{{ContainerID: 1000, HostID: 0, Size: 1}}
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Cloneflags: syscall.CLONE_NEWUSER, UidMappings: other, GidMappings: other,
			}
		}
		if err := cmd.Start(); err != nil {
			t.Skip("no user namespace in which to give up root:", err)
		}
		return nil
	}
	jailkind.Rerun(t, "NOT_ROOT", withoutRoot, func(t *testing.T) {
		const node = ".nvm/versions/node/v22"
		f := newFixture(t, `program bin/tool bin/deploy .local/bin/tool `+node+`/bin/node; file .local/bin/.env
			echo "export API_TOKEN=$CANARY" >>bin/deploy
			text `+node+`/etc/npmrc "//example.invalid/:_authToken=$CANARY"
			chmod 000 bin/deploy `+node+`/etc; chmod 100 .local/bin`,
			"PATH=~/bin:~/.local/bin:~/"+node+"/bin")
		f.age()
		env := f.prepare()
		f.run("chmod 755 bin/deploy .local/bin " + node + "/etc")
		const secrets = "bin/deploy .local/bin/.env " + node + "/etc/npmrc"
		f.expect(env, "bin/tool "+node+"/bin/node", secrets)
		f.expect(f.prepare(), ".local/bin/tool "+node+"/etc", secrets)
	})
}
