package terminal

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/console"
)

// MaxKeys is the size of the longest text that can be typed at once.
const MaxKeys = 32 << 10

var (
	keyName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<[\w-]+[\]\[\\^@]?>`) })
	// A text that is nothing but the name of a control key needs no brackets.
	bareKeyName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?i:ctrl[-+]|c-)[a-zA-Z]$`) })

	namedKeys = sync.OnceValue(func() map[string]string {
		return map[string]string{
			"enter": "\r", "cr": "\r", "tab": "\t", "esc": "\x1b", "escape": "\x1b", "space": " ", "lt": "<",
			"backspace": "\x7f", "bs": "\x7f", "shift-tab": "\x1b[Z", "insert": "\x1b[2~", "delete": "\x1b[3~",
			"pageup": "\x1b[5~", "pagedown": "\x1b[6~",
			"f1": "\x1bOP", "f2": "\x1bOQ", "f3": "\x1bOR", "f4": "\x1bOS", "f5": "\x1b[15~", "f6": "\x1b[17~",
			"f7": "\x1b[18~", "f8": "\x1b[19~", "f9": "\x1b[20~", "f10": "\x1b[21~", "f11": "\x1b[23~",
			"f12": "\x1b[24~",
		}
	})
)

// Encode returns what a terminal that shows the frame would send for the keys. A line's end is Enter.
func (f Frame) Encode(keys console.Keys) (typed string, err error) {
	typed = strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(keys.Text)
	switch {
	case len(typed) > MaxKeys:
		return "", abi.Errorf(abi.LimitExceeded, "the text is longer than %d KiB", MaxKeys>>10).
			WithHint("write it to a file, or send it in parts")
	case typed == "" && !keys.Enter:
		return "", abi.Errorf(abi.Invalid, "there is nothing to type").WithHint("give some text, or ask for Enter")
	case keys.Literal:
	case bareKeyName().MatchString(typed):
		typed, _ = f.key("ctrl-" + typed[len(typed)-1:])
	default:
		typed = keyName().ReplaceAllStringFunc(typed, func(bracketed string) string {
			name := bracketed[1 : len(bracketed)-1]
			if key, known := f.key(name); known {
				return key
			}
			if lower := strings.ToLower(name); strings.HasPrefix(lower, "ctrl-") || strings.HasPrefix(lower, "alt-") {
				err = abi.Errorf(abi.Invalid, "there is no key %.40q", bracketed).
					WithHint("Ctrl- and Alt- take one character; <lt> types a \"<\"")
			}
			return bracketed
		})
	}
	if keys.Enter {
		typed += "\r"
	}
	return typed, err
}

func (f Frame) key(name string) (sent string, known bool) {
	lower := strings.ToLower(name)
	if key, ok := namedKeys()[lower]; ok {
		return key, true
	}
	if i := slices.Index([]string{"up", "down", "right", "left", "home", "end"}, lower); i >= 0 {
		if slices.Contains(f.Modes, ansi.ModeCursorKeys) {
			return "\x1bO" + "ABCDHF"[i:i+1], true
		}
		return "\x1b[" + "ABCDHF"[i:i+1], true
	}
	switch modifier, character := lower[:len(lower)-1], name[len(name)-1]; modifier {
	case "ctrl-", "c-":
		return string(rune(character & 0x1f)), character >= '@'
	case "alt-", "m-":
		return "\x1b" + string(rune(character)), true
	}
	return "", false
}
