// Package terminal turns what a program prints to a terminal into a screen, and the names of keys into
// what a terminal sends. Nothing that the program printed comes out of it but characters and their colours.
package terminal

import (
	"io"
	"slices"
	"strings"
	"unicode"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/console"
)

// Name is the value of TERM that describes an [Emulator].
const Name = "xterm-256color"

// DefaultSize is a terminal's size until a person attaches to it.
var DefaultSize = console.Size{Rows: 40, Columns: 120}

// Fit returns the nearest size that an [Emulator] can have.
func Fit(size console.Size) console.Size {
	if size.Rows == 0 || size.Columns == 0 {
		return DefaultSize
	}
	return console.Size{Rows: min(max(size.Rows, 2), 200), Columns: min(max(size.Columns, 2), 500)}
}

const (
	// rowsAbove is how many rows are kept after they scroll away, since a secret may begin in them.
	rowsAbove = 64
	// maxWrite bounds the combining characters that one cell can collect.
	maxWrite = 1 << 10
	// maxAnswers bounds the answers to one write's queries.
	maxAnswers = 4 << 10
)

// An Emulator keeps a terminal's screen, in bounded memory. It is not safe for concurrent use.
type Emulator struct {
	vt    *vt.Emulator
	modes map[ansi.DECMode]bool
	// answers gives what vt has said since it was last asked.
	answers chan []byte
	decoder decoder
}

// NewEmulator returns a blank screen, which must be closed.
func NewEmulator(size console.Size) *Emulator {
	e := new(Emulator)
	e.reset(int(size.Columns), int(size.Rows))
	return e
}

func (e *Emulator) reset(columns, rows int) {
	e.vt, e.modes, e.answers = vt.NewEmulator(columns, rows), map[ansi.DECMode]bool{}, make(chan []byte)
	e.vt.SetScrollbackSize(rowsAbove)
	note := func(on bool) func(ansi.Mode) {
		return func(mode ansi.Mode) {
			if private, ok := mode.(ansi.DECMode); ok {
				e.modes[private] = on
			}
		}
	}
	e.vt.SetCallbacks(vt.Callbacks{EnableMode: note(true), DisableMode: note(false)})
	amend(e.vt)
	go collectAnswers(e.vt, e.answers)
}

// collectAnswers reads what vt says, which blocks it until then. An empty read asks for all of that.
func collectAnswers(from io.Reader, to chan<- []byte) {
	var answers []byte
	for piece := make([]byte, 256); ; {
		n, err := from.Read(piece)
		switch {
		case err != nil:
			return
		case n == 0:
			to <- answers
			answers = nil
		case len(answers)+n <= maxAnswers:
			answers = append(answers, piece[:n]...)
		}
	}
}

// Close frees the emulator.
func (e *Emulator) Close() { e.vt.Close() }

// Feed takes a program's output, and returns the answers to its queries, which are to be typed.
func (e *Emulator) Feed(output []byte) (answers []byte) {
	defer func() {
		// Output that vt cannot take costs the screen's contents, and not an embedder's process.
		if recover() != nil {
			e.Close()
			e.reset(e.vt.Width(), e.vt.Height())
		}
	}()
	for rest := string(e.decoder.decode(output)); rest != ""; {
		end := len(rest)
		if end > maxWrite {
			end = plaintext.CharacterStart(rest, maxWrite)
		}
		write(e.vt, rest[:end])
		rest = rest[end:]
	}
	_, _ = e.vt.InputPipe().Write(nil) // it fails only after Close
	return <-e.answers
}

// Resize keeps the cursor's row on the screen, as terminals do.
func (e *Emulator) Resize(size console.Size) {
	if excess := e.vt.CursorPosition().Y + 1 - int(size.Rows); excess > 0 {
		e.Feed([]byte(ansi.ScrollUp(excess)))
	}
	e.vt.Resize(int(size.Columns), int(size.Rows))
}

// Frame returns the screen as it is now, with as many rows above it as a secret of that length could span.
func (e *Emulator) Frame(longestSecret int) Frame {
	cursor := e.vt.CursorPosition()
	frame := Frame{Columns: e.vt.Width(), CursorX: cursor.X, CursorY: cursor.Y, CursorHidden: e.vt.CursorHidden()}
	for _, mode := range keyModes {
		if e.modes[mode] {
			frame.Modes = append(frame.Modes, mode)
		}
	}
	for y := e.vt.ScrollbackLen() - 1; y >= 0 && longestSecret > 0; y-- {
		row := rowOf(frame.Columns, e.vt.Scrollback().Line(y).At)
		frame.Above = append(frame.Above, row)
		longestSecret -= len(strings.TrimLeft(row.Text, " "))
	}
	slices.Reverse(frame.Above)
	frame.Rows = make([]Row, e.vt.Height())
	for y := range frame.Rows {
		frame.Rows[y] = rowOf(frame.Columns, func(x int) *uv.Cell { return e.vt.CellAt(x, y) })
	}
	return frame
}

func rowOf(columns int, cellAt func(x int) *uv.Cell) Row {
	used := columns
	for ; used > 0; used-- {
		if cell := cellAt(used - 1); cell != nil && (cell.Content != " " || !cell.Style.IsZero()) {
			break
		}
	}
	text := make([]byte, 0, used)
	var styled []byte // has text up to restyled
	var style uv.Style
	restyled := 0
	for x := 0; x < used; {
		cell := cellAt(x)
		if cell.Style != style {
			style = cell.Style
			styled = append(append(styled, text[restyled:]...), ansi.ResetStyle+style.String()...)
			restyled = len(text)
		}
		if cell.Width == 0 || strings.ContainsFunc(cell.Content, isUnsafe) {
			text = append(text, ' ')
		} else {
			text = append(text, cell.Content...)
		}
		x += max(cell.Width, 1)
	}
	row := Row{Text: strings.TrimRight(string(text), " ")}
	row.Blanks = columns - used + len(text) - len(row.Text)
	if styled != nil {
		row.Styled = string(append(styled, text[restyled:]...))
	}
	return row
}

// isUnsafe is true of the characters that control a terminal, or reorder what it shows.
func isUnsafe(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
}
