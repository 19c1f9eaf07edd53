package terminal

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// keyModes are the modes that change what a terminal sends.
var keyModes = []ansi.DECMode{
	ansi.ModeCursorKeys, ansi.ModeBracketedPaste,
	ansi.ModeMouseNormal, ansi.ModeMouseButtonEvent, ansi.ModeMouseAnyEvent, ansi.ModeMouseExtSgr,
}

// A Frame is a screen at one moment.
type Frame struct {
	Columns int   `json:"columns"`
	Rows    []Row `json:"rows"`
	// Above are the rows that last scrolled away.
	Above []Row `json:"above,omitempty"`
	// CursorX and CursorY count from 0.
	CursorX      int  `json:"cursor_x"`
	CursorY      int  `json:"cursor_y"`
	CursorHidden bool `json:"cursor_hidden,omitempty"`
	// Modes are those of keyModes that are on.
	Modes  []ansi.DECMode `json:"modes,omitempty"`
	Masked bool           `json:"masked,omitempty"`
}

// A Row is one line of a screen.
type Row struct {
	// Text is followed by Blanks spaces.
	Text   string `json:"text,omitempty"`
	Blanks int    `json:"blanks,omitempty"`
	// Styled is the row with its colours, if it has any.
	Styled string `json:"styled,omitempty"`
}

// Screen returns a frame that has been masked as plain text.
func (f Frame) Screen() console.Screen {
	var text strings.Builder
	for _, row := range f.Rows {
		text.WriteString(row.Text + "\n")
	}
	return console.Screen{
		Text: strings.TrimRight(text.String(), "\n"), Rows: len(f.Rows), Columns: f.Columns,
		CursorRow: f.CursorY + 1, CursorColumn: f.CursorX + 1, Masked: f.Masked,
	}
}

// Shows reports whether text is on the screen, even if it wraps or ends in spaces.
func (f Frame) Shows(text string) bool {
	wrapped, _ := join(f.Rows, asWrapped)
	lines, _ := join(f.Rows, asLines)
	return strings.Contains(wrapped, text) || strings.Contains(lines, text)
}

// A layout says how text that goes on in the next row was put on the screen. It returns the part of a
// row that belongs to the text, as the offset of that in the row, and what follows it.
type layout func(Row) (from int, after string)

func asWrapped(row Row) (int, string) { return 0, strings.Repeat(" ", row.Blanks) }
func asLines(Row) (int, string)       { return 0, "\n" }
func asIndented(row Row) (int, string) {
	return len(row.Text) - len(strings.TrimLeft(row.Text, " ")), ""
}

// join returns the rows as one text, and the offset in it at which each row would begin.
func join(rows []Row, laidOut layout) (string, []int) {
	var text strings.Builder
	starts := make([]int, len(rows))
	for y, row := range rows {
		from, after := laidOut(row)
		starts[y] = text.Len() - from
		text.WriteString(row.Text[from:])
		text.WriteString(after)
	}
	return text.String(), starts
}

// Mask returns the frame with a mask for each row's part of a secret. Such a row loses its colours.
func (f Frame) Mask(known *secrets.Set) Frame {
	rows := slices.Concat(f.Above, f.Rows)
	hidden := map[int][]bool{} // by row, and by byte
	for _, laidOut := range []layout{asWrapped, asLines, asIndented} {
		text, starts := join(rows, laidOut)
		for _, span := range known.Spans(text) {
			for y, row := range rows {
				from, _ := laidOut(row)
				for i := max(span[0]-starts[y], from); i < min(span[1]-starts[y], len(row.Text)); i++ {
					if hidden[y] == nil {
						hidden[y] = make([]bool, len(row.Text))
					}
					hidden[y][i] = true
				}
			}
		}
	}
	for y, bytes := range hidden {
		rows[y] = rows[y].without(bytes)
		f.Masked = f.Masked || y >= len(f.Above)
	}
	f.Above, f.Rows = rows[:len(f.Above)], rows[len(f.Above):]
	return f
}

func (r Row) without(hidden []bool) Row {
	var text strings.Builder
	for i := range len(r.Text) {
		if !hidden[i] {
			text.WriteByte(r.Text[i])
		} else if i == 0 || !hidden[i-1] {
			text.WriteString(secrets.Mask)
		}
	}
	return Row{Text: text.String(), Blanks: r.Blanks}
}
