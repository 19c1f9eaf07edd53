package tests

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/hermbox/hermbox/internal/pty"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime/console"
)

// echoesOn starts a process on a new terminal, and returns what types a key and waits until it is shown.
func echoesOn(b *testing.B, cmd *exec.Cmd) func() {
	master, slave, err := pty.Open(console.Size{Rows: 40, Columns: 120})
	noError(b, err)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = slave, slave, slave, pty.NewSession()
	noError(b, cmd.Start())
	slave.Close()
	b.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have failed
		_ = cmd.Wait()
		master.Close()
	})
	readUntil(master, "UP")
	// Neither key is in any escape sequence, and each is printed over the other.
	keys := []string{"@", "#"}
	return func() {
		keys[0], keys[1] = keys[1], keys[0]
		must(master.WriteString(keys[0] + "\r"))
		readUntil(master, keys[0])
	}
}

func readUntil(terminal *os.File, text string) {
	shown := make([]byte, 16<<10)
	for found := false; !found; {
		found = bytes.Contains(shown[:must(terminal.Read(shown))], []byte(text))
	}
}

// BenchmarkAttachedKey times a key's echo by a program in the jail, through attach and on a bare terminal.
func BenchmarkAttachedKey(b *testing.B) {
	const echoes = `seq -f '%100g' 200; stty raw -echo; printf 'UP\r\n'; exec cat`
	a := terminalUser(b, "jail")
	job := a.startOnTerminal(echoes)
	job.shows("UP")
	compare(b, echoesOn(b, hermbox(a.User, "jobs", "attach", job.id)), echoesOn(b, exec.Command("bash", "-c", echoes)))
}

// BenchmarkTerminalFlood times 10 MB of lines until the last is on the screen, against script alone.
func BenchmarkTerminalFlood(b *testing.B) {
	const flood = `yes "$(printf %0100d 0)" | head -c 10000000`
	a := terminalUser(b, "jail")
	compare(b, func() { a.startOnTerminal(flood + "; echo over").shows("over") },
		bareBash(b, a.User, "script -qc '"+flood+"' /dev/null >/dev/null"))
}

// BenchmarkRunKey is [BenchmarkAttachedKey] through `hermbox run`.
func BenchmarkRunKey(b *testing.B) {
	const echoes = `stty raw -echo; printf 'UP\r\n'; exec cat`
	testenv.NeedJail(b)
	u := newCLIUser(b, testenv.NewUser(b).WithDefaultBackend(), nil)
	compare(b,
		echoesOn(b, u.command("run", "--", "bash", "-c", echoes)), echoesOn(b, exec.Command("bash", "-c", echoes)))
}

// BenchmarkRunStart compares the whole of a `hermbox run` in the jail with that of a `hermbox exec`.
func BenchmarkRunStart(b *testing.B) {
	testenv.NeedJail(b)
	u := newCLIUser(b, testenv.NewUser(b).WithDefaultBackend(), nil)
	compare(b,
		func() { succeed(b, u.command("run", "--", "/bin/true")) },
		func() { succeed(b, u.command("exec", "--", "/bin/true")) })
}
