package secrets

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const subjectVariable = "HERMBOX_TEST_SUBJECT"

func TestHideProcess(t *testing.T) {
	if mode := os.Getenv(subjectVariable); mode != "" {
		showOwnEnvironment(t, mode == "hidden")
		return
	}
	for mode, want := range map[string]string{"visible": "canary-value", "hidden": "Permission denied"} {
		subject := exec.Command(os.Args[0], "-test.run=^TestHideProcess$")
		subject.Env = []string{subjectVariable + "=" + mode, "PATH=/usr/bin:/bin", "CANARY=canary-value"}
		// The status is ignored: without root, a coverage run cannot save its data.
		out, _ := subject.CombinedOutput()
		if !strings.Contains(string(out), want) || mode == "hidden" && strings.Contains(string(out), "canary-value") {
			t.Errorf("%s: the child printed %q, want %q", mode, out, want)
		}
	}
}

// showOwnEnvironment has a child of the same, ordinary user print this
// process's environment.
func showOwnEnvironment(t *testing.T, hide bool) {
	if os.Getuid() == 0 {
		const nobody = 65534
		// Changing user clears the dumpable flag, which would spoil the control.
		err := errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody), unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0))
		if err != nil {
			t.Fatal(err)
		}
	}
	if hide {
		if err := HideProcess(); err != nil {
			t.Fatal(err)
		}
	}
	cat := exec.Command("cat", fmt.Sprintf("/proc/%d/environ", os.Getpid()))
	cat.Env = []string{}
	out, err := cat.CombinedOutput()
	fmt.Println(string(out), err)
}
