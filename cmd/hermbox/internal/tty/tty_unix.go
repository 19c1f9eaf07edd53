//go:build unix

package tty

import (
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/hermbox/hermbox/runtime/console"
)

// pollInterval is how often a terminal that could not be taken is looked at again. Nothing tells a process
// that it has been brought to the foreground.
const pollInterval = 100 * time.Millisecond

// unreadTimeout is how long another process has to read a line, before that is taken to be the program's.
const unreadTimeout = 300 * time.Millisecond

// A TTY is this process's terminal. It is safe for concurrent use.
type TTY struct {
	in, out *os.File
	// shared is true if stdout is not the terminal, and so may lead to a process that also writes to it.
	shared  bool
	resized chan console.Size
	signals chan os.Signal

	// Whoever needs both locks takes reading first.
	reading sync.Mutex
	offered bool      // the terminal is to be taken if a line is typed
	typed   time.Time // when the line that nobody has read was first seen
	wanted  bool
	closed  bool
	saved   *unix.Termios // not nil while the terminal is taken

	writing sync.Mutex
	filter  filter
	shown   []byte
	silent  bool
}

// Open returns the terminal that a standard stream leads to, or nil if none does. It changes nothing yet.
func Open() *TTY {
	in, out := firstTerminal(os.Stdin, os.Stdout, os.Stderr), firstTerminal(os.Stdout, os.Stderr, os.Stdin)
	if in == nil {
		return nil
	}
	t := &TTY{
		in: in, out: out, shared: out != os.Stdout,
		resized: make(chan console.Size, 1), signals: make(chan os.Signal, 2),
	}
	signal.Notify(t.signals, unix.SIGWINCH, unix.SIGCONT)
	go func() {
		for received := range t.signals {
			if received == unix.SIGCONT {
				t.retake()
			}
			t.tellSize()
		}
	}()
	return t
}

func firstTerminal(files ...*os.File) *os.File {
	for _, file := range files {
		if isTerminal(file) {
			return file
		}
	}
	return nil
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Terminal returns what a program is joined to. Keys gives nothing until [TTY.Take], and ends when the
// terminal is closed or hung up.
func (t *TTY) Terminal() console.Terminal {
	return console.Terminal{Size: t.size(), Resized: t.resized, Keys: keys{t}, Screen: screen{t}}
}

func (t *TTY) size() console.Size {
	size, err := unix.IoctlGetWinsize(int(t.out.Fd()), unix.TIOCGWINSZ)
	if err != nil || size.Row == 0 || size.Col == 0 {
		return console.Size{Rows: 24, Columns: 80}
	}
	return console.Size{Rows: size.Row, Columns: size.Col}
}

// tellSize replaces a size that has not been read. Only one goroutine calls it.
func (t *TTY) tellSize() {
	select {
	case <-t.resized:
	default:
	}
	t.resized <- t.size()
}

// Take puts the terminal in raw mode, or if this process is in the background, does so once it is not.
func (t *TTY) Take() {
	t.reading.Lock()
	defer t.reading.Unlock()
	t.wanted = true
	t.take()
}

// offer is [TTY.Take] for when a whole line has been typed, and no other process wants the keys.
func (t *TTY) offer() {
	t.reading.Lock()
	defer t.reading.Unlock()
	t.offered = true
}

// take needs t.reading.
func (t *TTY) take() {
	if t.saved != nil || t.closed || !t.wanted || !t.inForeground() {
		return
	}
	saved, err := unix.IoctlGetTermios(int(t.in.Fd()), getModes)
	if err != nil {
		return // it has been hung up, which a read finds out
	}
	t.saved = saved
	t.makeRaw()
	t.writing.Lock()
	defer t.writing.Unlock()
	t.filter.modes.listening = true
}

// retake is for after a stop that this process did not ask for, when a shell will have set its own modes.
func (t *TTY) retake() {
	t.reading.Lock()
	defer t.reading.Unlock()
	if t.saved != nil && t.inForeground() {
		t.makeRaw()
	}
	t.take()
}

func (t *TTY) makeRaw() {
	raw := *t.saved
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.IXON
	raw.Iflag &^= unix.INLCR | unix.IGNCR | unix.ICRNL
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	if !t.shared {
		raw.Oflag &^= unix.OPOST
	}
	// A read does not wait long for keys that another process has taken.
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 0, 1
	_ = unix.IoctlSetTermios(int(t.in.Fd()), setModes, &raw) // it fails only after a hang-up
}

// inForeground is also true of a terminal that is not this process's controlling one.
func (t *TTY) inForeground() bool {
	foreground, err := unix.IoctlGetInt(int(t.in.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0) // it cannot fail
	return err != nil || int32(foreground) == int32(own)
}

// giveBack needs both locks.
func (t *TTY) giveBack() {
	modes := &t.filter.modes
	_, _ = t.out.WriteString(modes.restore()) // a terminal that has gone needs nothing
	if t.saved == nil {
		return
	}
	how := uint(setModes)
	if modes.asked && !t.dropAnswers() {
		how = setModesAndFlush
	}
	// Where two programs share the terminal, the one that came second has saved the other's raw mode.
	if now, err := unix.IoctlGetTermios(int(t.in.Fd()), getModes); err == nil && now.Lflag&unix.ICANON == 0 {
		_ = unix.IoctlSetTermios(int(t.in.Fd()), how, t.saved)
	}
	t.saved, modes.listening, modes.asked = nil, false, false
}

// whileGivenBack calls f with the terminal as it was found, and nothing read or shown.
func (t *TTY) whileGivenBack(f func()) {
	t.reading.Lock()
	defer t.reading.Unlock()
	t.writing.Lock()
	t.giveBack()
	f()
	t.writing.Unlock()
	t.take()
}

// Close leaves the terminal as it was found, with nothing of the program's still to be read from it.
func (t *TTY) Close() {
	t.whileGivenBack(func() { t.closed, t.silent = true, true })
	signal.Stop(t.signals)
	close(t.signals)
}

// awaitKeys reports whether there is something to read. It is select, since poll fails on macOS's terminals.
func (t *TTY) awaitKeys(timeout time.Duration) bool {
	var set unix.FdSet
	set.Set(int(t.in.Fd()))
	limit := unix.NsecToTimeval(timeout.Nanoseconds())
	n, _ := unix.Select(int(t.in.Fd())+1, &set, nil, nil, &limit) // after a signal the caller tries again
	return n > 0
}

type keys struct{ t *TTY }

func (k keys) Read(p []byte) (int, error) {
	for {
		ready := k.t.awaitKeys(pollInterval)
		n, err := k.t.readKeys(p, ready)
		if n > 0 || err != nil {
			return n, err
		}
		if ready {
			time.Sleep(pollInterval / 10) // they are for another process
		}
	}
}

func (t *TTY) readKeys(p []byte, ready bool) (int, error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	if t.closed {
		return 0, io.EOF
	}
	if t.saved != nil && ready {
		if n, _ := unix.Read(int(t.in.Fd()), p); n > 0 { // what follows tells a hang-up from other errors
			return n, nil
		}
	}
	modes, err := unix.IoctlGetTermios(int(t.in.Fd()), getModes)
	if err != nil {
		return 0, io.EOF
	}
	// A line that nobody reads is for a program that waits for keys without asking for them. One that is
	// not echoed is a password for another process, such as sudo.
	const echoesLines = unix.ICANON | unix.ECHO
	switch {
	case !t.offered || modes.Lflag&echoesLines != echoesLines || !t.inForeground() || !t.awaitKeys(0):
		t.typed = time.Time{}
	case t.typed.IsZero():
		t.typed = time.Now()
	case time.Since(t.typed) > unreadTimeout:
		t.wanted = true
	}
	t.take()
	return 0, nil
}

type screen struct{ t *TTY }

func (s screen) Write(p []byte) (int, error) {
	t := s.t
	t.writing.Lock()
	defer t.writing.Unlock()
	if t.shown = t.filter.append(t.shown[:0], p); len(t.shown) > 0 && !t.silent {
		_, _ = t.out.Write(t.shown) // after a hang-up, the program's last words must not block it
	}
	return len(p), nil
}
