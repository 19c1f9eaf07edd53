package terminal

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// A Display draws frames on a person's terminal, on its alternate screen. It sends no query, so the
// terminal has nothing to answer, and it sets only the modes that Close resets.
type Display struct {
	To    io.Writer
	shown Frame
}

// Draw sends what differs from the last frame.
func (d *Display) Draw(frame Frame) error {
	var b strings.Builder
	if d.shown.Rows == nil {
		b.WriteString(ansi.SetMode(ansi.ModeAltScreenSaveCursor) + ansi.ResetMode(ansi.ModeAutoWrap))
	}
	b.WriteString(ansi.HideCursor)
	if len(frame.Rows) != len(d.shown.Rows) || frame.Columns != d.shown.Columns {
		b.WriteString(ansi.EraseEntireScreen)
		d.shown.Rows = make([]Row, len(frame.Rows))
	}
	for y, row := range frame.Rows {
		if old := d.shown.Rows[y]; row.Text != old.Text || row.Styled != old.Styled {
			b.WriteString(ansi.CursorPosition(1, y+1) + ansi.EraseEntireLine)
			b.WriteString(cmp.Or(row.Styled, row.Text) + ansi.ResetStyle)
		}
	}
	b.WriteString(d.changeModes(frame.Modes) + ansi.CursorPosition(frame.CursorX+1, frame.CursorY+1))
	if !frame.CursorHidden {
		b.WriteString(ansi.ShowCursor)
	}
	d.shown = frame
	_, err := io.WriteString(d.To, b.String())
	return err
}

func (d *Display) changeModes(wanted []ansi.DECMode) (sequences string) {
	for _, mode := range keyModes {
		was, is := slices.Contains(d.shown.Modes, mode), slices.Contains(wanted, mode)
		if is && !was {
			sequences += ansi.SetMode(mode)
		} else if was && !is {
			sequences += ansi.ResetMode(mode)
		}
	}
	return sequences
}

// Close gives the terminal back its own screen and modes.
func (d *Display) Close() error {
	if d.shown.Rows == nil {
		return nil
	}
	_, err := io.WriteString(d.To, d.changeModes(nil)+ansi.SetMode(ansi.ModeAutoWrap)+
		ansi.ResetMode(ansi.ModeAltScreenSaveCursor)+ansi.ShowCursor)
	return err
}
