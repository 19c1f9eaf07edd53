//go:build unix

package tty

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/runtime/console"
)

// A Process stands in for a program: it has this process's streams, terminal and signals go to that.
type Process struct {
	tty       *TTY // may be nil
	hangUp    func()
	hungUp    atomic.Bool
	caught    chan os.Signal
	forwarded chan string
	// stopSignal is one that stops this process, and that it does not catch.
	stopSignal unix.Signal
}

// ignoresHangUp is true under nohup. It is read before main catches the signal, which hides that.
var ignoresHangUp = signal.Ignored(unix.SIGHUP)

// NewProcess changes nothing until the program starts. From then on, hangUp is called for a hang-up.
func NewProcess(hangUp func()) *Process {
	return &Process{
		tty: Open(), hangUp: hangUp, stopSignal: unix.SIGTSTP,
		caught: make(chan os.Signal, 16), forwarded: make(chan string, 16),
	}
}

// Console returns what the program is to be given.
func (p *Process) Console() console.Console {
	c := console.Console{Signals: p.forwarded, Started: p.start}
	if !isTerminal(os.Stdin) && (p.tty != nil || !isNull(os.Stdin)) {
		c.Stdin = os.Stdin
	}
	if !isTerminal(os.Stdout) {
		c.Stdout = os.Stdout
	}
	if !isTerminal(os.Stderr) {
		c.Stderr = os.Stderr
	}
	if p.tty == nil {
		return c
	}
	terminal := p.tty.Terminal()
	terminal.Keys = endingKeys{terminal.Keys, p.noteHangUp}
	c.Terminal, c.Stopped = &terminal, p.stop
	if p.inPipeline() {
		c.NeedsKeys = p.tty.Take
	}
	return c
}

func isNull(file *os.File) bool {
	info, err := file.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && nullErr == nil && os.SameFile(info, null)
}

// inPipeline reports whether another process, such as a pager, may want the terminal's keys.
func (p *Process) inPipeline() bool { return !isTerminal(os.Stdin) || !isTerminal(os.Stdout) }

func (p *Process) start() {
	// A pipe that breaks must not end this process, with the terminal still raw.
	caught := []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGPIPE,
	}
	if p.tty != nil && p.inPipeline() {
		// Ctrl-Z comes as a signal until the terminal is taken, and Go cannot stop for one that it has caught.
		caught, p.stopSignal = append(caught, unix.SIGTSTP), unix.SIGTTIN
	}
	signal.Notify(p.caught, caught...)
	go p.forward()
	if p.tty != nil && p.inPipeline() {
		p.tty.offer()
	} else if p.tty != nil {
		p.tty.Take()
	}
}

func (p *Process) forward() {
	for received := range p.caught {
		switch received {
		case unix.SIGPIPE:
		case unix.SIGHUP:
			if p.tty != nil || !ignoresHangUp {
				p.noteHangUp()
			}
		default:
			select {
			case p.forwarded <- strings.TrimPrefix(unix.SignalName(received.(unix.Signal)), "SIG"):
			default: // as the kernel does not queue them without end
			}
		}
	}
}

func (p *Process) noteHangUp() {
	p.hungUp.Store(true)
	p.hangUp()
}

// HungUp reports whether the program was hung up because this process was.
func (p *Process) HungUp() bool { return p.hungUp.Load() }

// stop stops this process's group, as Ctrl-Z would have, and returns when that goes on. The kernel ignores
// the signal if there is no shell that could continue it.
func (p *Process) stop() {
	time.Sleep(pollInterval / 2) // what the program showed last comes by another way than the news of its stop
	p.tty.whileGivenBack(func() {
		_ = unix.Kill(0, p.stopSignal) // this process at least is there
		time.Sleep(pollInterval)       // it may take effect on another thread
	})
}

// Close gives the terminal back. Signals stay caught, since the caller is about to exit.
func (p *Process) Close() {
	if p.tty != nil {
		p.tty.Close()
	}
}

// endingKeys finds the hang-up of a terminal that sends no signal, not being the controlling one.
type endingKeys struct {
	from  io.Reader
	ended func()
}

func (k endingKeys) Read(p []byte) (int, error) {
	n, err := k.from.Read(p)
	if errors.Is(err, io.EOF) {
		k.ended()
	}
	return n, err
}
