//go:build !unix

package tty

import (
	"os"

	"github.com/hermbox/hermbox/runtime/console"
)

// A TTY is never opened on this system.
type TTY struct{}

// Open returns nil.
func Open() *TTY { return nil }

// Terminal returns nothing.
func (*TTY) Terminal() console.Terminal { return console.Terminal{} }

// Take does nothing.
func (*TTY) Take() {}

// Close does nothing.
func (*TTY) Close() {}

// A Process has only plain streams to give on this system.
type Process struct{}

// NewProcess returns one that is never hung up.
func NewProcess(func()) *Process { return &Process{} }

// Console returns this process's streams.
func (*Process) Console() console.Console {
	return console.Console{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Started: func() {}}
}

// HungUp returns false.
func (*Process) HungUp() bool { return false }

// Close does nothing.
func (*Process) Close() {}
