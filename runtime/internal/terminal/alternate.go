package terminal

import (
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

// A mainScreen is put aside while a program uses the alternate screen. vt's own alternate screen is not
// used: it keeps 10,000 rows that have scrolled away, and offers no way to limit them or to read them.
type mainScreen struct {
	cells  *uv.Buffer // nil unless it is put aside
	above  vt.Scrollback
	cursor uv.Position
}

func (m *mainScreen) putAside(e *vt.Emulator) {
	if m.cells != nil {
		return
	}
	m.cells, m.above, m.cursor = uv.NewBuffer(e.Width(), e.Height()), *e.Scrollback(), e.CursorPosition()
	for y, row := range m.cells.Lines {
		for x := range row {
			row[x] = *e.CellAt(x, y)
		}
	}
	*e.Scrollback() = *vt.NewScrollback(rowsAbove)
	_, _ = e.WriteString(ansi.CursorHomePosition + ansi.EraseScreenBelow) // it fails only after Close
}

func (m *mainScreen) restore(e *vt.Emulator) {
	if m.cells == nil {
		return
	}
	const wholeScreenScrolls = "\x1b[r"
	_, _ = e.WriteString(ansi.ResetStyle + wholeScreenScrolls + ansi.EraseScreenBelow +
		ansi.CursorPosition(m.cursor.X+1, m.cursor.Y+1))
	for y, row := range m.cells.Lines {
		for x, cell := range row {
			if cell.Width > 0 { // and so is not the second half of a wide one
				e.SetCell(x, y, &cell)
			}
		}
	}
	*e.Scrollback() = m.above
	*m = mainScreen{}
}
