package tests

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// A mount over the file, in a namespace of the test's own, gives it another inode as renaming does.
func TestJailReadsASystemFileThatWasReplaced(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "true").Run() != nil {
		t.Skip("replacing a file of the system takes root, and a mount namespace")
	}
	u := testenv.NewUser(t)
	u.Configure("terminal: {backend: jail, jail_network: true}")
	u.Write(u.Root+"/hosts", "127.0.0.1 replaced\n")
	cmd := exec.Command("unshare", "--mount", "sh", "-ec", `trap '"$0" sessions purge 2>/dev/null' EXIT
		"$0" exec -- 'sleep 300 >/dev/null 2>&1 &' # so that the jail stays up
		mount --bind "$1" /etc/hosts
		"$0" exec -- cat /etc/hosts`, program(t, "../cmd/hermbox"), u.Root+"/hosts")
	cmd.Env, cmd.Dir = u.Environ, u.Project
	if got, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(got), "replaced") {
		t.Errorf("got %s, %v", got, err)
	}
}
