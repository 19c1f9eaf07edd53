package tests

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestAProgramUnderNohupOutlivesAHangUp(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	for launcher, want := range map[string]int{"nohup": 7, "env --default-signal=HUP": 129} {
		// Signals are passed on in order, so TERM decides the status only if HUP has not.
		cmd := u.bash(`trap 'exit 7' TERM; touch ready; while :; do sleep 0.02; done`)
		cmd.Args = append(append(strings.Fields(launcher), cmd.Path), cmd.Args[1:]...)
		cmd.Path = must(exec.LookPath(cmd.Args[0]))
		var said bytes.Buffer
		cmd.Stdout, cmd.Stderr = &said, &said
		noError(t, u.start(cmd))
		await(t, "the program starts", func() bool { return os.Remove(u.Project+"/ready") == nil })
		noError(t, cmd.Process.Signal(syscall.SIGHUP))
		if launcher == "nohup" {
			noError(t, cmd.Process.Signal(syscall.SIGTERM))
		}
		_ = cmd.Wait() // the status says all
		if status := cmd.ProcessState.ExitCode(); status != want {
			t.Errorf("under %s, status %d after %q", launcher, status, &said)
		}
	}
}

func TestAProgramInAPipelineIsNotGivenAnothersPassword(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	c := u.atPrompt(t)
	// The reader is as slow as sudo on a busy machine.
	c.send(`$hermbox run bash -c 'echo; until [[ -e done ]]; do sleep 0.02; done' | ` +
		`{ read -r; exec </dev/tty; stty -echo; echo is$((6*7)); sleep 1; read -r; stty echo; ` +
		`echo "<${#REPLY}>"; touch done; }` + "\r")
	c.expect("is42")
	c.send("swordfish\r")
	c.expect("(?s)<9>.*outside> ")
	if strings.Contains(c.all(), "swordfish") {
		t.Errorf("the program's terminal echoed the password: %q", c.all())
	}
}

func TestAShellKeepsBothItsStartUpFileAndTheSession(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	said, status := u.says(t, "exec", "--approve", "--",
		`echo "shopt -s extglob; alias list='list -l'" >~/.bashrc; list() { echo "is$((6*7))$1"; }`)
	if status != 0 {
		t.Fatal(said)
	}
	c := u.onTerminal(t, u.command("shell"))
	c.expect(`\(hermbox jail\)`)
	c.send("list; shopt -q extglob; exit\r")
	c.exits(0)
	wantWords(t, c.all(), "is42-l")
}
