package tests

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime/console"
)

// A programUser runs programs through the built hermbox.
type programUser struct {
	*cliUser
	start func(*exec.Cmd) error
}

func newProgramUser(t *testing.T, user *testenv.User) programUser {
	return programUser{newCLIUser(t, user, nil), (*exec.Cmd).Start}
}

func jailedProgramUser(t *testing.T) programUser {
	testenv.NeedJail(t)
	return newProgramUser(t, testenv.NewUser(t).WithDefaultBackend())
}

// bash returns a run of shell text.
func (u programUser) bash(text string, args ...string) *exec.Cmd {
	return u.command(append([]string{"run", "--approve", "--", "bash", "-c", text, "bash"}, args...)...)
}

func (u programUser) onTerminal(t *testing.T, cmd *exec.Cmd) *callersTerminal {
	t.Helper()
	return newCallersTerminal(t).start(cmd, u.start)
}

// atPrompt returns a terminal with the user's own shell, outside any sandbox.
func (u programUser) atPrompt(t *testing.T) *callersTerminal {
	cmd := u.command()
	cmd.Env = append(cmd.Env, "PS1=outside> ", "HISTFILE=", "hermbox="+cmd.Path)
	cmd.Path, cmd.Args = must(exec.LookPath("bash")), []string{"bash", "--norc", "-i"}
	c := u.onTerminal(t, cmd)
	c.expect("outside> ")
	return c
}

// finish runs a process that has no terminal, and returns its exit status.
func (u programUser) finish(t *testing.T, cmd *exec.Cmd) int {
	t.Helper()
	if err := u.start(cmd); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait() // the status says all
	return cmd.ProcessState.ExitCode()
}

// says returns all that hermbox prints with no terminal.
func (u programUser) says(t *testing.T, args ...string) (said string, status int) {
	t.Helper()
	var output bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	status = u.finish(t, cmd)
	return output.String(), status
}

func (u programUser) awaitTrue(t *testing.T, condition string) {
	t.Helper()
	await(t, condition, func() bool {
		_, status := u.says(t, "exec", "--approve", "--", condition)
		return status == 0
	})
}

func TestRunOnEachBackend(t *testing.T) {
	t.Parallel()
	users := map[string]func(*testing.T) programUser{
		"local": func(t *testing.T) programUser { return newProgramUser(t, testenv.NewUser(t)) },
		"jail":  func(t *testing.T) programUser { return programUser{jailWithServer(t), (*exec.Cmd).Start} },
		"landlock-only": func(t *testing.T) programUser {
			return programUser{jailedProgramUser(t).cliUser, jailkind.Start}
		},
		"ssh": func(t *testing.T) programUser { return newProgramUser(t, newSSHUser(t).User) },
	}
	for name, engine := range enginesToTest() {
		users[name] = func(t *testing.T) programUser {
			u := ordinaryEngineUser(t, engine(t), []string{"stty", "tty", "yes"})
			return programUser{u.cliUser, (*exec.Cmd).Start}
		}
	}
	for name, newUser := range users {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			if said, status := u.says(t, "exec", "--", "true"); status != 0 {
				t.Fatal(said)
			}
			for _, test := range []struct {
				name string
				run  func(*testing.T, programUser)
			}{
				{"terminal", runHasATerminalOfItsOwn}, {"streams", runKeepsStreamsApart}, {"mixed", runMixesStreams},
				{"signals", runPassesSignals}, {"stop", runStopsAndGoesOn}, {"hang-up", runHangsUp},
				{"shell", shellHasStateAndJobs},
			} {
				t.Run(test.name, func(t *testing.T) { test.run(t, u) })
			}
		})
	}
}

func TestRunThroughAPluginWithNoTerminal(t *testing.T) {
	if !testenv.Thorough() {
		t.Skip("only thorough runs start these sandboxes for it")
	}
	t.Parallel()
	check := func(t *testing.T, u programUser) {
		runKeepsStreamsApart(t, u)
		c := u.onTerminal(t, u.command("run", "true"))
		c.exits(125)
		wantWords(t, c.all(), "cannot give a program a terminal")
	}
	t.Run("singularity", func(t *testing.T) {
		t.Parallel()
		check(t, newProgramUser(t, newSingularityUser(t)))
	})
	t.Run("kubernetes", func(t *testing.T) { check(t, newProgramUser(t, newKubernetesUser(t).User)) })
}

func runHasATerminalOfItsOwn(t *testing.T, u programUser) {
	c := newCallersTerminal(t)
	before := c.modes()
	c.start(u.bash(`[[ -t 0 && -t 1 && -t 2 && $(tty) -ef /dev/stdin ]] && echo "$TERM $(stty size)" >/dev/tty
		echo "device $(stat -L -c %d:%i /dev/stdin)"
		until [[ $(stty size) != "30 100" ]]; do sleep 0.02; done; stty size
		stty raw -echo; echo raw; head -c 2 | base64; exit 7`), u.start)
	c.expect("vt220 30 100\r\n")
	c.expect(`device \d+:\d+`)
	own := must(exec.Command("stat", "-c", "device %d:%i", c.slave.Name()).Output())
	if strings.Contains(c.all(), strings.TrimSpace(string(own))+"\r") {
		t.Errorf("the program has the caller's terminal: %q", c.all())
	}
	c.resize <- console.Size{Rows: 41, Columns: 133}
	c.expect("41 133\r\nraw")
	c.send("\x10\x11") // with which Docker would detach
	c.expect("EBE=")
	c.exits(7)
	if after := c.modes(); after != before {
		t.Errorf("the terminal's modes were %+v, and are now %+v", before, after)
	}
}

func runKeepsStreamsApart(t *testing.T, u programUser) {
	args := []string{"", "two words", "$HOME", "*", "'\"\\", "a\nb", "--json", "-h", "\xff", "!!", "~"}
	input := make([]byte, 1<<20)
	_, _ = rand.Read(input) // it never fails
	cmd := u.bash(`printf '<%s>' "$@" >&2; [[ -t 0 || -t 1 || -t 2 ]] || cat /dev/stdin; exit 3`, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
	status := u.finish(t, cmd)
	if status != 3 || !bytes.Equal(stdout.Bytes(), input) ||
		!strings.Contains(stderr.String(), "<"+strings.Join(args, "><")+">") {
		t.Errorf("status %d, %d bytes of output, and %q", status, stdout.Len(), &stderr)
	}

	// One pipe keeps the order, and a child that holds it is not waited for.
	said, status := u.says(t, "run", "bash", "-c", `for i in 1 2 3; do echo $i; echo e$i >&2; done
		touch ~/held; while [[ -e ~/held ]]; do sleep 0.1; done &`)
	if !strings.Contains(said, "1\ne1\n2\ne2\n3\ne3\n") || status != 0 {
		t.Errorf("status %d after %q", status, said)
	}
	u.awaitTrue(t, "rm ~/held")

	if said, status := u.says(t, "run", "no-such-program"); status != 127 || !strings.Contains(said, "not found") {
		t.Errorf("status %d after %q", status, said)
	}
}

func runMixesStreams(t *testing.T, u programUser) {
	cmd := u.bash(`read -rs -p 'word? ' word </dev/tty; echo "$word $(cat)"; [[ -t 2 && ! -t 1 ]]`)
	var stdout bytes.Buffer
	cmd.Stdin, cmd.Stdout = strings.NewReader("piped"), &stdout
	c := u.onTerminal(t, cmd)
	c.expect(`word\? `)
	c.send("typed\r")
	c.exits(0)
	if stdout.String() != "typed piped\n" {
		t.Errorf("got %q", &stdout)
	}

	// A reader that leaves breaks the program's pipe.
	cmd = u.command("run", "yes")
	reader := must(cmd.StdoutPipe())
	c = u.onTerminal(t, cmd)
	must(io.ReadFull(reader, make([]byte, 10)))
	reader.Close()
	c.exits(128 + int(syscall.SIGPIPE))
}

const untilKilled = "echo ready; while :; do sleep 0.05; done"

func runPassesSignals(t *testing.T, u programUser) {
	const traps = `trap 'echo got INT' INT; trap 'echo got TERM; exit 9' TERM; `
	c := u.onTerminal(t, u.bash(traps+untilKilled))
	c.expect("ready")
	c.send("\x03")
	c.expect("got INT")
	wantNoError(t, "TERM", c.cmd.Process.Signal(syscall.SIGTERM))
	c.expect("got TERM")
	c.exits(9)

	c = u.onTerminal(t, u.command("run", "cat"))
	c.send("again\r")
	c.expect("(?s)again.*again\r\n")
	c.send("\x03")
	c.exits(130)

	cmd := u.bash(`trap 'exit 8' INT; ` + untilKilled)
	stdout := must(cmd.StdoutPipe())
	wantNoError(t, "starting", u.start(cmd))
	must(io.ReadFull(stdout, make([]byte, len("ready"))))
	wantNoError(t, "INT", cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 8 {
		t.Errorf("with no terminal, an interrupt gave %v", err)
	}
}

func runStopsAndGoesOn(t *testing.T, u programUser) {
	c := u.atPrompt(t)
	for _, pipeline := range []string{"", " | cat"} {
		c.send(`$hermbox run --approve bash -c 'echo is$((6*7)); for i in 1 2; do read -r; echo "<$REPLY>"; done'` +
			pipeline + "\r")
		c.expect("is42\r")
		c.send("first\r")
		c.expect("<first>")
		c.send("\x1a")
		c.expect("(?s)Stopped.*outside> ")
		c.send("fg\r")
		c.expect("done")
		c.send("second\r")
		c.expect("(?s)<second>.*outside> ")
	}

	// This one never asks for the terminal, so the keys come to hermbox as signals.
	c.send(`$hermbox run --approve bash -c 'echo is$((6*7)); exec sleep 100' | cat` + "\r")
	c.expect("is42\r")
	c.send("\x1a")
	c.expect("(?s)Stopped.*outside> ")
	c.send("kill %%; fg; echo is$((6*9))\r")
	c.expect("(?s)is54\r.*outside> ")

	// After a line has been typed hermbox has the keys, and the program is still in its terminal's background.
	c.send(`$hermbox run --approve bash -c 'echo is$((6*7)); exec sleep 100' | cat` + "\r")
	c.expect("is42\r")
	c.send("line\r")
	c.expect("(?s)line.*line") // each terminal's echo
	c.send("\x1a")
	c.expect("(?s)Stopped.*outside> ")
	c.send("kill %%; fg; echo is$((6*9))\r")
	c.expect("is54\r")
}

func runHangsUp(t *testing.T, u programUser) {
	ends := map[string]func(*callersTerminal){
		"killed": func(c *callersTerminal) { _ = c.cmd.Process.Kill() },
		"closed": func(c *callersTerminal) { c.hangUp(); c.exits(129) },
	}
	for name, end := range ends {
		c := u.onTerminal(t, u.bash(`trap 'touch ~/$1; exit' HUP; `+untilKilled, name))
		c.expect("ready")
		end(c)
		u.awaitTrue(t, "rm ~/"+name)
	}

	// Input that is cut by hermbox's death does not seem to have ended.
	cmd := u.bash(`trap 'touch ~/hung-up; exit' HUP; echo ready; read -r; read -r || touch ~/ended`)
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	wantNoError(t, "starting", u.start(cmd))
	must(io.WriteString(stdin, "a line\n"))
	must(io.ReadFull(stdout, make([]byte, len("ready"))))
	_, _ = cmd.Process.Kill(), cmd.Wait()
	u.awaitTrue(t, "rm ~/hung-up")
	if _, status := u.says(t, "exec", "--", "[[ -e ~/ended ]]"); status == 0 {
		t.Error("the program saw an end of its input")
	}
}

func shellHasStateAndJobs(t *testing.T, u programUser) {
	const state = `mkdir -p ~/place && cd ~/place; export A=1; b=2; f() { echo "f$1"; }; alias g='f 4'`
	if said, status := u.says(t, "exec", "--session", "s", "--", state); status != 0 {
		t.Fatal(said)
	}
	c := u.onTerminal(t, u.command("shell", "--session", "s"))
	prompt := `\(hermbox \w+\) `
	for _, step := range []struct{ keys, shows string }{
		{"", prompt},
		{`echo "${PWD##*/} $A $b $(f 3) $(g)"` + "\r", "(?s)place 1 2 f3 f4.*" + prompt},
		{"bash -c " + shellword.Quote("echo is$((6*7)); exec cat") + "\r", "is42\r"},
		{"\x1a", "(?s)Stopped.*" + prompt},
		{"kill -KILL %1; wait; A=changed; echo is$((6*8))\r", "(?s)is48\r.*" + prompt},
	} {
		c.send(step.keys)
		c.expect(step.shows)
	}
	c.send("exit 4\rexit 4\r") // a second time, if bash still counts the job as stopped
	c.exits(4)
	if said, _ := u.says(t, "run", "--session", "s", "bash", "-c", `echo "A=$A"`); !strings.Contains(said, "A=1\n") {
		t.Errorf("after the shell, the session has %q", said)
	}
}
