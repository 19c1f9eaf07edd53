package terminal

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// A decoder makes output fit for the parser, which takes a stray byte above 0x7f for a control. One could
// begin a sequence that swallows all later output, or, as part of a title's character, end the title early.
type decoder struct {
	// partial is the start of a character.
	partial []byte
	// opener is the byte that followed the last ESC, until that sequence is ended.
	opener, previous byte
}

// decode returns whole characters. It replaces what is not UTF-8, and leaves only ASCII in titles and the like.
func (d *decoder) decode(output []byte) []byte {
	output = append(d.partial, output...)
	text := make([]byte, 0, len(output))
	for len(output) > 0 && utf8.FullRune(output) {
		r, size := utf8.DecodeRune(output)
		switch {
		case d.previous == ansi.ESC:
			d.opener = output[0]
		case r == ansi.CAN, r == ansi.SUB, r == ansi.BEL && d.opener == ']':
			d.opener = 0
		}
		if r < utf8.RuneSelf || strings.IndexByte("]PX^_", d.opener) < 0 {
			text = utf8.AppendRune(text, r)
		}
		d.previous, output = output[0], output[size:]
	}
	d.partial = bytes.Clone(output)
	return text
}
