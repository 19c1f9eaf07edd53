// Package console describes the caller's side of a program that runs in a sandbox: its terminal, its
// other streams and its signals.
package console

import "io"

// A Size is that of a terminal, in characters.
type Size struct{ Rows, Columns uint16 }

// A Terminal is what a program's pseudo-terminal is joined to. Only bytes cross: the program never
// has a descriptor of the caller's.
type Terminal struct {
	Size Size
	// Resized gives later sizes. It may be nil.
	Resized <-chan Size
	// Keys is what is typed. Nothing waits for its last Read.
	Keys io.Reader
	// Screen is given what the program shows, with whatever escape sequences that has.
	Screen io.Writer
}

// A Console is all that joins a program to its caller.
type Console struct {
	// Terminal may be nil.
	Terminal *Terminal
	// A stream that is nil is the terminal, or if there is none, the null device. If Stdout and Stderr
	// are the same writer, they keep their order.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Signals are sent to the program's process group. They are names, such as "TERM". It may be nil.
	Signals <-chan string
	// Started, if not nil, is called just before the program starts.
	Started func()
	// Stopped, if not nil, is called when a program on a terminal has been stopped, as by Ctrl-Z. The
	// program goes on when it returns.
	Stopped func()
	// NeedsKeys, if not nil, is called when the program first reads its terminal or changes its modes.
	// Until then it is in that terminal's background, and the caller can leave its keys to others.
	NeedsKeys func()
}
