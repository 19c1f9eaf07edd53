package jobs

import (
	"errors"
	"os"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/internal/pty"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/terminal"
)

// A jobTerminal is what a job is about to be started on. It has files only if it is made here.
type jobTerminal struct {
	shell.Terminal
	files []*os.File
}

// newJobTerminal leaves the making of the terminal to the sandbox, unless that is a jail without
// namespaces, whose commands are kept from /dev/pts since the user's own terminals are there.
func newJobTerminal(t sandbox.Target) (*jobTerminal, error) {
	// Such a backend's input passes through files, where a password would be stored.
	if !t.Location.OnThisMachine() && t.Backend.Manifest().Transport != abi.Duplex {
		return nil, abi.Errorf(abi.Unsupported, "%s cannot run a job on a terminal: it has no streams to its sandbox",
			t.Name).WithHint("start the job without a terminal, or give a command its input on stdin")
	}
	tty := &jobTerminal{Terminal: shell.Terminal{Name: terminal.Name, Size: terminal.DefaultSize}}
	if t.Location != sandbox.Jail || confine.KindOf(t.Spec.Dir) == confine.Full {
		return tty, nil
	}
	master, slave, err := pty.Open(tty.Size)
	if err != nil {
		return nil, err
	}
	tty.Given, tty.files = true, []*os.File{master, slave}
	if err := errors.Join(process.Block(master), process.Block(slave)); err != nil {
		tty.close()
		return nil, err
	}
	return tty, nil
}

func (t *jobTerminal) close() {
	for _, file := range t.files {
		file.Close()
	}
}
