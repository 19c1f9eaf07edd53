package tests

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/pty"
	"github.com/hermbox/hermbox/runtime/console"
)

// A callersTerminal is a real pseudo-terminal, with as much of an emulator as answers questions.
type callersTerminal struct {
	t      testing.TB
	slave  *os.File
	keys   *io.PipeWriter
	resize chan console.Size
	// hangUp closes the master.
	hangUp func()
	cmd    *exec.Cmd

	mu       sync.Mutex
	shown    string
	answered int // of shown
	seen     int
}

// terminalAnswers are what an obliging terminal says. The title is what a program has set it to.
var terminalAnswers = map[string]string{
	"\x1b[5n": "\x1b[0n", "\x1b[6n": "\x1b[3;7R", "\x1b[c": "\x1b[?62c", "\x1b[21t": "\x1b]lplanted\x1b\\",
}

var terminalQuestions = regexp.MustCompile(`\x1b\[([56]n|c|21t)`)

func newCallersTerminal(t testing.TB) *callersTerminal {
	master, slave, err := pty.Open(console.Size{Rows: 30, Columns: 100})
	if err != nil {
		t.Fatal(err)
	}
	typed, keys := io.Pipe()
	c := &callersTerminal{t: t, slave: slave, keys: keys, resize: make(chan console.Size)}
	c.hangUp = sync.OnceFunc(must(pty.Relay(master, console.Terminal{Resized: c.resize, Keys: typed, Screen: c})))
	t.Cleanup(func() {
		keys.Close()
		c.hangUp()
		slave.Close()
	})
	return c
}

func (c *callersTerminal) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shown += string(p)
	var answers string
	from := c.answered
	for _, at := range terminalQuestions.FindAllStringIndex(c.shown[from:], -1) {
		answers += terminalAnswers[c.shown[from+at[0]:from+at[1]]]
		c.answered = from + at[1]
	}
	if answers != "" {
		c.send(answers)
	}
	return len(p), nil
}

// start makes the terminal a process's controlling one, and those of its streams that are not set.
func (c *callersTerminal) start(cmd *exec.Cmd, start func(*exec.Cmd) error) *callersTerminal {
	c.t.Helper()
	attr := syscall.SysProcAttr{Setsid: true, Setctty: true}
	if cmd.SysProcAttr != nil {
		attr.Credential = cmd.SysProcAttr.Credential
	}
	if cmd.Stderr == nil {
		cmd.Stderr, attr.Ctty = c.slave, 2
	}
	if cmd.Stdout == nil {
		cmd.Stdout, attr.Ctty = c.slave, 1
	}
	if cmd.Stdin == nil {
		cmd.Stdin, attr.Ctty = c.slave, 0
	}
	cmd.SysProcAttr, cmd.Env, c.cmd = &attr, append(cmd.Env, "TERM=vt220"), cmd
	if err := start(cmd); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill() // as a rule it has ended
		_ = cmd.Wait()
	})
	return c
}

func (c *callersTerminal) send(keys string) { fmt.Fprint(c.keys, keys) }

func (c *callersTerminal) all() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shown
}

// expect waits until a pattern matches what has been shown since the last match.
func (c *callersTerminal) expect(pattern string) {
	c.t.Helper()
	wanted := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		shown := c.all()
		if at := wanted.FindStringIndex(shown[c.seen:]); at != nil {
			c.seen += at[1]
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("%s was not shown after %q, but %q", pattern, shown[:c.seen], shown[c.seen:])
		}
	}
}

// exits waits for the process, and then until all that it wrote has been shown.
func (c *callersTerminal) exits(want int) {
	c.t.Helper()
	defer time.AfterFunc(time.Minute, func() { _ = c.cmd.Process.Kill() }).Stop()
	_ = c.cmd.Wait() // the status says all
	if _, err := c.slave.WriteString("<ended>"); err == nil {
		c.expect("<ended>")
	}
	if got := c.cmd.ProcessState.ExitCode(); got != want {
		c.t.Errorf("the exit status is %d, want %d, after %q", got, want, c.all())
	}
}

func (c *callersTerminal) modes() unix.Termios {
	return *must(unix.IoctlGetTermios(int(c.slave.Fd()), unix.TCGETS))
}

// unread returns what a shell would find typed, were it to read a line now.
func (c *callersTerminal) unread() string {
	c.send("\n")
	line := make([]byte, 4096)
	return strings.TrimSuffix(string(line[:must(c.slave.Read(line))]), "\n")
}
