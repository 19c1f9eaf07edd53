package terminal

import (
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

// knownModes are the private modes that vt is told of. It would remember any number of others.
var knownModes = slices.Concat(keyModes, []ansi.DECMode{
	ansi.ModeOrigin, ansi.ModeAutoWrap, ansi.ModeTextCursorEnable, ansi.ModeLeftRightMargin,
	ansi.ModeSaveCursor,
})

var alternateScreenModes = []ansi.DECMode{47, ansi.ModeAltScreen, ansi.ModeAltScreenSaveCursor}

// amend adds what xterm has and vt lacks, and bounds what a program can make vt spend. A handler that
// returns false leaves the sequence to vt's own.
func amend(e *vt.Emulator) {
	instead := func(sequence string) bool {
		_, _ = e.WriteString(sequence) // it fails only after Close
		return true
	}
	e.RegisterCsiHandler('u', func(ansi.Params) bool { return instead(ansi.RestoreCursor) })
	e.RegisterEscHandler('E', func() bool { return instead(ansi.Index + ansi.CursorHorizontalAbsolute(1)) })
	e.RegisterCsiHandler('J', func(params ansi.Params) bool {
		const scrollbackOnly = 3 // for which vt clears the screen too
		return first(params) == scrollbackOnly
	})
	e.RegisterCsiHandler('n', func(params ansi.Params) bool {
		const status = 5 // which vt reports as if it were a private one
		if first(params) == status {
			_, _ = io.WriteString(e.InputPipe(), "\x1b[0n")
		}
		return first(params) == status
	})

	// Titles and links are not shown, and each cell could hold on to a link of some megabytes.
	for _, command := range []int{0, 1, 2, 7, 8} {
		e.RegisterOscHandler(command, func([]byte) bool { return true })
	}
	for _, repeated := range "bIZ" {
		e.RegisterCsiHandler(int(repeated), func(params ansi.Params) bool {
			return first(params) > e.Width()*e.Height()
		})
	}
	e.RegisterCsiHandler('X', func(params ansi.Params) bool {
		if first(params) > e.Width() {
			params[0] = ansi.Param(e.Width())
		}
		return false
	})
	amendModes(e)
}

func amendModes(e *vt.Emulator) {
	var main mainScreen
	e.RegisterEscHandler('c', func() bool {
		main = mainScreen{}
		return false
	})
	for final, switchScreen := range map[byte]func(*vt.Emulator){'h': main.putAside, 'l': main.restore} {
		e.RegisterCsiHandler(int(final), func(params ansi.Params) bool {
			return len(params) != 1 || first(params) != ansi.ModeLineFeedNewLine.Mode()
		})
		e.RegisterCsiHandler(ansi.Command('?', 0, final), func(params ansi.Params) bool {
			if len(params) > 1 {
				for _, param := range slices.Clone(params) { // which the parser is about to reuse
					_, _ = fmt.Fprintf(e, "\x1b[?%d%c", param.Param(0), final) // it fails only after Close
				}
				return true
			}
			mode := ansi.DECMode(first(params))
			if slices.Contains(alternateScreenModes, mode) {
				switchScreen(e)
			}
			return !slices.Contains(knownModes, mode)
		})
	}
}

func first(params ansi.Params) int {
	n, _, _ := params.Param(0, 0)
	return n
}

// write gives vt output, except for a wide character at the end of a row, which vt would lose.
func write(e *vt.Emulator, output string) {
	const firstWide, joiner = '\u1100', '\u200d'
	done, previous := 0, rune(0)
	for i, r := range output {
		if r >= firstWide && previous != joiner && ansi.StringWidth(string(r)) == 2 {
			_, _ = e.WriteString(output[done:i]) // it fails only after Close
			done = i
			if placeAtEdge(e, r) {
				done += utf8.RuneLen(r)
			}
		}
		previous = r
	}
	_, _ = e.WriteString(output[done:])
}

// placeAtEdge fills a row that has no room after a wide character with spaces, after which vt wraps.
// It reports whether the character has taken their place.
func placeAtEdge(e *vt.Emulator, wide rune) bool {
	at, last := e.CursorPosition(), e.Width()-1
	if at.X < last-1 {
		return false
	}
	_, _ = e.WriteString("  "[:last+1-at.X])
	switch now := e.CursorPosition(); {
	case at.X == last && now.X != last:
		_, _ = e.WriteString("\r") // the row was full already
	case at.X < last && now.X == last:
		cell := *e.CellAt(at.X, at.Y)
		cell.Content, cell.Width = string(wide), 2
		e.SetCell(at.X, at.Y, &cell)
		return true
	}
	return false
}
