package tests

import (
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

func TestJailHidesCredentialsAmongTools(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	jailkind.Both(t, func(t *testing.T, _ bool) {
		u := testenv.NewUser(t)
		const prefix = "/.nvm/versions/node/v22"
		u.Write(u.Home+prefix+"/bin/tool", "#!/bin/sh\necho ran\n")
		noError(t, os.Chmod(u.Home+prefix+"/bin/tool", 0o755))
		u.Environ = append(u.Environ, "PATH="+u.Home+prefix+"/bin:/usr/bin:/bin")
		file := u.Home + prefix + "/etc/npmrc"

		for content, open := range map[string]bool{"fund=false": true, "//a.invalid/:_authToken=abc": false} {
			u.Write(file, content)
			rt := u.Open()
			if got := run(t, rt, "jail", "tool; cat "+file).Stdout; strings.HasSuffix(got, content) != open ||
				!strings.HasPrefix(got, "ran\n") {
				t.Errorf("with %q: a command prints %q", content, got)
			}
			want := "denied host"
			if open {
				want = "delivered host " + content
			}
			wantReceipts(t, rt.Session(""), "jail", "MEDIA:"+file, want)
		}
	})
}

func TestJailTakesSettingsOnlyFromTheUser(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Write(u.Home+"/wheels/a.whl", "wheel")
	u.Write(u.Project+"/.env", "PIP_FIND_LINKS="+u.Home+"/wheels\n")
	const look = `; echo "/$TZ/$USER"`
	if got := output(t, u.Open(), "jail", "cat "+u.Home+"/wheels/a.whl"+look); !strings.HasPrefix(got,
		"//") || got == "//" {
		t.Errorf("with the project's variable: got %q", got)
	}

	u.Write(u.Project+"/.env", "")
	u.Environ = append(u.Environ, "PIP_FIND_LINKS="+u.Home+"/wheels", "TZ=UTC", "USER=ada")
	u.Configure("terminal: {jail_env: {USER: agent}}")
	if got := output(t, u.Open(), "jail", "cat "+u.Home+"/wheels/a.whl"+look); got != "wheel/UTC/agent" {
		t.Errorf("with the user's: got %q", got)
	}
}

func TestJailFollowsTheUsersGitSettings(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Write(u.Home+"/.gitconfig", "[user]\nname = First\n[commit]\ngpgSign = true\n")
	rt := u.Open()
	first := run(t, rt, "jail", "git config user.name; git config --global user.email own@a.invalid")
	if first.Stdout != "First\n" || !strings.Contains(strings.Join(first.Notices, "\n"), "not signed") {
		t.Errorf("got %+v", first)
	}
	u.Write(u.Home+"/.gitconfig", "[user]\nname = Second\n")
	if got := output(t, rt, "jail", "git config user.name; git config user.email"); got != "Second\nown@a.invalid" {
		t.Errorf("after a change: got %q", got)
	}
}
