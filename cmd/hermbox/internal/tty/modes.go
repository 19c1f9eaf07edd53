package tty

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	csi = "\x1b["
	osc = "\x1b]"
	st  = "\x1b\\"
)

// modes decides which escape sequences reach the terminal, and remembers what they leave behind.
type modes struct {
	// listening is true while this process reads the terminal. At other times nothing may make it answer.
	listening bool
	// asked is true if the terminal may have something to say.
	asked bool
	// undo has the sequences that take changes back, each once.
	undo []string
	// alternate is the mode that has put the alternate screen up, if one has.
	alternate string
}

func (m *modes) willUndo(sequence string) {
	if !slices.Contains(m.undo, sequence) {
		m.undo = append(m.undo, sequence)
	}
}

// restore returns what puts the terminal back, and forgets it.
func (m *modes) restore() string {
	text := strings.Join(m.undo, "")
	if m.alternate != "" {
		text += csi + "?" + m.alternate + "l" + text // some modes are kept for each screen
	}
	m.undo, m.alternate = nil, ""
	return text
}

// ask returns a sequence that makes the terminal answer, if anybody would hear that.
func (m *modes) ask(sequence string) string {
	if !m.listening {
		return ""
	}
	m.asked = true
	return sequence
}

// allow returns what the terminal is given of one whole sequence. What is not known here is dropped.
func (m *modes) allow(sequence string) string {
	if body, ok := strings.CutPrefix(sequence, csi); ok {
		return m.allowControl(sequence, body)
	}
	if body, ok := strings.CutPrefix(sequence, osc); ok {
		return m.allowCommand(sequence, strings.TrimSuffix(strings.TrimSuffix(body, "\a"), st))
	}
	switch sequence[1:] {
	case "7", "8", "D", "E", "M", ">", "(B", ")B", ")0", "#5", "#8":
	case "c":
		m.alternate = ""
	case "=":
		m.willUndo("\x1b>")
	case "(0":
		m.willUndo("\x1b(B")
	default:
		return ""
	}
	return sequence
}

func (m *modes) allowControl(sequence, body string) string {
	// A sequence's name is its prefix, intermediates and final byte, which stand around its parameters.
	rest := strings.TrimLeft(body, "<=>?")
	suffix := strings.TrimLeft(rest, "0123456789:;")
	name, parameters := body[:len(body)-len(rest)]+suffix, rest[:len(rest)-len(suffix)]
	switch name {
	case "@", "A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K", "L", "M", "P", "S", "T", "X", "Z",
		"`", "a", "b", "d", "e", "f", "s", "u", "?J", "?K", "!p", "<u":
	case "m":
		m.willUndo(csi + "m")
	case "r":
		m.willUndo("\x1b7" + csi + "r\x1b8") // the margins, without moving the cursor
	case " q":
		m.willUndo(csi + "0 q") // the cursor's shape
	case "h", "l":
		if parameters != "4" { // inserting
			return ""
		}
		m.willUndo(csi + "4l")
	case "?h", "?l":
		return m.allowModes(parameters, suffix)
	case ">m": // xterm's encoding of keys
		if !m.listening || parameters != "4" && !strings.HasPrefix(parameters, "4;") {
			return ""
		}
		m.willUndo(csi + ">4m")
	case ">u", "=u": // kitty's, which can report a key's release
		if m.listening {
			m.willUndo(csi + "<99u" + csi + "=0u")
		}
		return m.ask(sequence)
	case "c", ">c", "n", "?n", "?u", ">q", "$p", "?$p":
		return m.ask(sequence)
	case "t":
		return m.allowWindow(sequence, parameters)
	default:
		return ""
	}
	return sequence
}

// allowWindow leaves out, among others, the report of a title, which the program could have worded.
func (m *modes) allowWindow(sequence, parameters string) string {
	switch operation, _, _ := strings.Cut(parameters, ";"); operation {
	case "14", "16", "18": // sizes
		return m.ask(sequence)
	case "22", "23": // saving and restoring the title
		return sequence
	}
	return ""
}

// allowModes sets or resets DEC's private modes, as final is "h" or "l".
func (m *modes) allowModes(numbers, final string) (allowed string) {
	for number := range strings.SplitSeq(numbers, ";") {
		sequence, usual := csi+"?"+number+final, "l"
		switch number {
		case "1", "5", "12", "66", "69", "2004", "2026", "2027", "1005", "1006", "1015", "1016":
		case "7", "25":
			usual = "h"
		case "9", "1000", "1002", "1003", "1004", "1007", "2031", "2048": // reports of the mouse, focus and window
			if final == "h" {
				sequence = m.ask(sequence)
			}
		case "47", "1047", "1049":
			if m.alternate, usual = "", final; final == "h" {
				m.alternate = number
			}
		case "1048":
			usual = final
		default:
			continue
		}
		if sequence != "" && final != usual {
			m.willUndo(csi + "?" + number + usual)
		}
		allowed += sequence
	}
	return allowed
}

// allowCommand leaves out, among others, the clipboard, files, fonts and the marks of shell integration.
func (m *modes) allowCommand(sequence, body string) string {
	if !utf8.ValidString(body) || strings.ContainsFunc(body, unicode.IsControl) {
		return ""
	}
	switch number, text, _ := strings.Cut(body, ";"); number {
	case "0", "1", "2": // the title
	case "8":
		m.willUndo(osc + "8;;" + st) // a link
	case "9": // a notification, or progress; other numbers there are orders
		if strings.HasPrefix(text, "4;") {
			m.willUndo(osc + "9;4;0" + st)
		} else if strings.IndexAny(text, "0123456789") == 0 {
			return ""
		}
	case "4", "10", "11", "12":
		// Colours can be asked for. Setting them could hide what the caller's shell shows.
		if index, isQuestion := strings.CutSuffix(text, "?"); !isQuestion || strings.Trim(index, "0123456789;") != "" {
			return ""
		}
		return m.ask(sequence)
	default:
		return ""
	}
	return sequence
}
