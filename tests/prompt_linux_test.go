package tests

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// onTerminal runs the program on a real terminal. For each pair in the dialogue it
// waits until the first text is shown, and types the second. It returns all that was shown.
func onTerminal(u *testenv.User, args []string, dialogue ...string) (shown string, exitCode int) {
	master := must(os.OpenFile("/dev/ptmx", os.O_RDWR, 0))
	defer master.Close()
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		u.T.Fatal(err)
	}
	terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN))), os.O_RDWR|syscall.O_NOCTTY, 0))
	cmd := hermbox(u, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		u.T.Fatal(err)
	}
	terminal.Close()

	screen := bufio.NewReader(master)
	for ; len(dialogue) > 0; dialogue = dialogue[2:] {
		for start := len(shown); !strings.Contains(shown[start:], dialogue[0]); {
			r, _, err := screen.ReadRune()
			if err != nil {
				u.T.Fatalf("%q was not shown in %q", dialogue[0], shown)
			}
			shown += string(r)
		}
		fmt.Fprint(master, dialogue[1])
	}
	rest, _ := io.ReadAll(screen) // a terminal ends in an error
	_ = cmd.Wait()
	return shown + string(rest), cmd.ProcessState.ExitCode()
}

func TestApprovalPrompt(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	args := []string{"exec", "--", "rm -rf build # \x1b[2K\rharmless"}
	for _, test := range []struct {
		dialogue []string
		exitCode int
	}{
		{[]string{"[d] ", "\n"}, 126},
		{[]string{"[d] ", "\x03"}, 130},
		{[]string{"[d] ", "what\n", "[d] ", "O\n"}, 0},
		{[]string{"[d] ", "a\n"}, 0},
		{nil, 0},
	} {
		shown, exitCode := onTerminal(u, args, test.dialogue...)
		if exitCode != test.exitCode || strings.Contains(shown, "\x1b") || strings.Contains(shown, `\x1b[2K\rharmless`) != (test.dialogue != nil) {
			t.Errorf("%q: exit code %d after %q", test.dialogue, exitCode, shown)
		}
	}
}

func TestCommandsCannotReadHermboxsEnvironment(t *testing.T) {
	t.Parallel()
	u := ordinaryUser(t)
	u.Environ = append(u.Environ, "SOME_TOKEN=canary-value")
	// The control reads a parent that does not hide itself.
	cmd := hermbox(u, "exec", "--", `grep -c SOME_TOKEN /proc/$PPID/environ; SOME_TOKEN=x sh -c 'grep -c SOME_TOKEN /proc/$$/environ; true'`)
	cmd.SysProcAttr = asOrdinaryUser(u)
	if output, err := cmd.Output(); string(output) != "1\n" {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestOutputCannotMisuseTheTerminal(t *testing.T) {
	t.Parallel()
	a := newAuthor(t)
	const text = `printf '\033[31mred\033]52;c;aGk=\a\033[6n\033[?25l done'`
	job := strings.TrimSpace(a.hermbox("exec", "--background", "--", text))
	a.hermbox("jobs", "wait", job)
	for _, args := range [][]string{{"exec", "--", text}, {"exec", "--", text + " >&2"}, {"jobs", "logs", job}} {
		if shown, _ := onTerminal(a.User, args); shown != "\x1b[31mred\x1b[?25l done\x1b[m\x1b[?25h" {
			t.Errorf("%q showed %q", args, shown)
		}
	}
	if piped := a.hermbox("exec", "--", text); !strings.Contains(piped, "\x1b]52;c;aGk=\a\x1b[6n") {
		t.Errorf("the control, a pipe, got %q", piped)
	}
}
