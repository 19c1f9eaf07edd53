package tty

import (
	"unicode/utf8"
)

const (
	enquiry = 0x05
	bell    = 0x07
	escape  = 0x1b

	// maxSequence is more than any sequence that is let by needs; the longest is a link.
	maxSequence = 4 << 10
)

// What a filter is in the middle of.
type state int

const (
	inText         state = iota
	inEscape             // ESC, and any intermediate bytes
	inControl            // ESC [
	inString             // ESC ] and its kin, which end with ESC \
	inStringEscape       // the ESC in one
)

// A filter parts a program's output into text and escape sequences, as a terminal would, and passes on
// those that [modes.allow] does. It passes on only whole ones, so the terminal cannot read them otherwise.
type filter struct {
	modes   modes
	state   state
	pending []byte // the sequence or the character so far
	tooLong bool
}

// append adds to out what may be shown of p.
func (f *filter) append(out, p []byte) []byte {
	for len(p) > 0 {
		if f.state == inText && len(f.pending) == 0 {
			n := plainLength(p)
			if out, p = append(out, p[:n]...), p[n:]; len(p) == 0 {
				break
			}
		}
		out, p = f.step(out, p[0]), p[1:]
	}
	return out
}

// plainLength counts the leading bytes that need no closer look.
func plainLength(p []byte) int {
	for i, b := range p {
		if b >= 0x7f || b < ' ' && b != '\r' && b != '\n' {
			return i
		}
	}
	return len(p)
}

func (f *filter) step(out []byte, b byte) []byte {
	const cancel, substitute = 0x18, 0x1a
	switch {
	case f.state == inText:
		return f.text(out, b)
	case b == cancel || b == substitute:
		f.reset()
	case f.state == inStringEscape && b == '\\', f.state == inString && b == bell && f.pending[1] == ']':
		f.add(b)
		return f.finish(out)
	case f.state == inStringEscape:
		f.begin()
		return f.step(out, b)
	case f.state == inString:
		if f.add(b); b == escape {
			f.state = inStringEscape
		}
	case b == escape:
		f.begin()
	case b < ' ':
		return f.control(out, b) // a terminal acts on one even within a sequence
	case b >= 0x7f:
		f.reset()
	default:
		return f.sequence(out, b)
	}
	return out
}

// text drops the 8-bit controls, whether they come as bytes or as characters: terminals differ on them.
func (f *filter) text(out []byte, b byte) []byte {
	if len(f.pending) > 0 && utf8.RuneStart(b) {
		out = utf8.AppendRune(out, utf8.RuneError)
		f.reset()
	}
	switch {
	case b == escape:
		f.begin()
	case b < ' ':
		return f.control(out, b)
	default:
		if f.pending = append(f.pending, b); !utf8.FullRune(f.pending) {
			return out
		}
		if r, _ := utf8.DecodeRune(f.pending); r < 0x7f || r >= 0xa0 {
			out = utf8.AppendRune(out, r)
		}
		f.reset()
	}
	return out
}

func (f *filter) control(out []byte, b byte) []byte {
	const shiftOut = 0x0e
	switch b {
	case enquiry:
		return out
	case shiftOut:
		f.modes.willUndo("\x0f")
	}
	return append(out, b)
}

func (f *filter) sequence(out []byte, b byte) []byte {
	first := f.state == inEscape && len(f.pending) == 1
	f.add(b)
	switch {
	case first && b == '[':
		f.state = inControl
	case first && (b == ']' || b == 'P' || b == 'X' || b == '^' || b == '_' || b == 'k'):
		f.state = inString
	case f.state == inEscape && b >= '0', b >= '@':
		return f.finish(out)
	}
	return out
}

func (f *filter) add(b byte) {
	if len(f.pending) < maxSequence {
		f.pending = append(f.pending, b)
	} else {
		f.tooLong = true
	}
}

func (f *filter) finish(out []byte) []byte {
	if !f.tooLong {
		out = append(out, f.modes.allow(string(f.pending))...)
	}
	f.reset()
	return out
}

func (f *filter) begin() {
	f.reset()
	f.state, f.pending = inEscape, append(f.pending, escape)
}

func (f *filter) reset() { f.state, f.pending, f.tooLong = inText, f.pending[:0], false }
