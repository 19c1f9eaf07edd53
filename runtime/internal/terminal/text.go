package terminal

import (
	"io"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// A textWriter passes on the text in what a program printed to a terminal.
type textWriter struct {
	to      io.Writer
	decoder decoder
	parser  *ansi.Parser
	text    []byte
	// inLine is true once a line has text, and returned once a carriage return has followed that.
	inLine, returned bool
}

// TextWriter returns a writer that drops escape sequences and control characters, however they are split
// between writes. A line that is printed over, as a progress bar is, comes out once for each time.
func TextWriter(to io.Writer) io.Writer {
	w := &textWriter{to: to, parser: ansi.NewParser()}
	w.parser.SetDataSize(1) // titles and the like are not wanted
	w.parser.SetHandler(ansi.Handler{Print: w.print, Execute: w.control})
	return w
}

func (w *textWriter) print(r rune) {
	if !isUnsafe(r) {
		w.add(r)
	}
}

func (w *textWriter) add(r rune) {
	if w.returned && r != '\n' {
		w.text = append(w.text, '\n')
	}
	w.text, w.inLine, w.returned = utf8.AppendRune(w.text, r), r != '\n', false
}

func (w *textWriter) control(b byte) {
	switch b {
	case '\n', '\t':
		w.add(rune(b))
	case '\r':
		w.returned = w.inLine
	}
}

func (w *textWriter) Write(output []byte) (int, error) {
	w.text = w.text[:0]
	for _, b := range w.decoder.decode(output) {
		w.parser.Advance(b)
	}
	if _, err := w.to.Write(w.text); err != nil {
		return 0, err
	}
	return len(output), nil
}
