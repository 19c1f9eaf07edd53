package console

import "time"

// A Screen is what a person would see on a job's terminal, with secrets masked.
type Screen struct {
	// Text has a line for each row down to the last that is not blank, and no control characters.
	Text    string `json:"text"`
	Rows    int    `json:"rows"`
	Columns int    `json:"columns"`
	// CursorRow and CursorColumn count from 1.
	CursorRow    int `json:"cursor_row"`
	CursorColumn int `json:"cursor_column"`
	// Masked is set if a secret was masked.
	Masked bool `json:"masked,omitempty"`
	// TimedOut is set if a [Wait] ran out, or if the job ended without showing what was waited for.
	TimedOut bool `json:"timed_out,omitempty"`
}

// A Wait says when a screen is read. The zero value reads it at once.
type Wait struct {
	// Settle waits until the job has printed nothing for a moment.
	Settle bool
	// Until waits until the screen has this text.
	Until string
	// Timeout bounds the wait. Zero means 30 seconds with Until, and otherwise 3.
	Timeout time.Duration
}

// Keys are typed into a job's terminal.
type Keys struct {
	// Text may name keys in angle brackets, such as <Esc>, <Up> and <Ctrl-C>. <lt> types a "<".
	Text string
	// Literal types such names as they stand.
	Literal bool
	// Enter presses that key after the text.
	Enter bool
}
