package tty

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func filtered(listening bool, pieces ...string) (shown string, _ *modes) {
	f := &filter{modes: modes{listening: listening}}
	var out []byte
	for _, piece := range pieces {
		out = f.append(out, []byte(piece))
	}
	return string(out), &f.modes
}

func TestWhatDrawsIsPassedOn(t *testing.T) {
	for _, text := range []string{
		"plain\r\n\t\b\a", "é世界🙂\ufffd", "\x1b[1;38:2::1:2:3mred\x1b[m", "\x1b[2J\x1b[3;4H\x1b[K", "\x1b7\x1b8\x1bM",
		"\x1b[?2004h\x1b[?25l", "\x1b]0;a title é\a", "\x1b]8;;https://example.com\x1b\\", "\x1b(0q\x1b(B", "\x1b[5 q",
	} {
		if got, m := filtered(false, strings.Split(text, "")...); got != text || m.asked {
			t.Errorf("%q became %q; asked: %v", text, got, m.asked)
		}
	}
}

func TestQuestionsAreAskedOnlyWhileSomebodyListens(t *testing.T) {
	for _, text := range []string{
		"\x1b[c", "\x1b[>c", "\x1b[6n", "\x1b[?u", "\x1b[>1u", "\x1b[>q", "\x1b[?2026$p", "\x1b[18t", "\x1b]11;?\a",
		"\x1b]4;1;?\x1b\\", "\x1b[?1000h", "\x1b[?1004h",
	} {
		if got, m := filtered(true, text); got != text || !m.asked {
			t.Errorf("%q became %q; asked: %v", text, got, m.asked)
		}
		if got, _ := filtered(false, text); got != "" {
			t.Errorf("with nobody listening, %q became %q", text, got)
		}
	}
}

func TestWhatCouldTypeOrReachOutIsDropped(t *testing.T) {
	for name, text := range map[string]string{
		"answerback":          "\x05",
		"identify":            "\x1bZ",
		"title report":        "\x1b[21t",
		"the same, padded":    "\x1b[021t",
		"printing":            "\x1b[5i",
		"clipboard read":      "\x1b]52;c;?\a",
		"clipboard write":     "\x1b]52;c;cm0K\x1b\\",
		"font":                "\x1b]50;?\a",
		"download":            "\x1b]1337;File=name=YQ==:YQ==\a",
		"ConEmu's orders":     "\x1b]9;7;calc\a",
		"colour":              "\x1b]10;#000\a",
		"key definition":      "\x1bP1;1|17/726d0a\x1b\\",
		"setting request":     "\x1bP$qrm\n\x1b\\",
		"tmux's passthrough":  "\x1bPtmux;\x1b\x1b[21t\x1b\\",
		"kitty's graphics":    "\x1b_Gt=t;L3RtcC9h\x1b\\",
		"screen's title":      "\x1bkname\x1b\\",
		"leaving UTF-8":       "\x1b%@",
		"VT52":                "\x1b[?2l",
		"locked keyboard":     "\x1b[2h",
		"8-bit controls":      "\u009b\u009d\u0090\x7f",
		"control in a title":  "\x1b]0;a\u009cb\a",
		"newline in a title":  "\x1b]0;a\nb\a",
		"an unfinished one":   "\x1b]0;a",
		"a very long one":     "\x1b]0;" + strings.Repeat("a", maxSequence) + "\a",
		"a cancelled one":     "\x1b[2\x18",
		"one cut by the next": "\x1b]0;a\x1b[21t",
	} {
		if got, _ := filtered(true, text); got != "" {
			t.Errorf("%s: %q became %q", name, text, got)
		}
	}
	if got, _ := filtered(true, "\x9b21t\xc2\x1b[?2;25l"); got != "\ufffd21t\ufffd\x1b[?25l" {
		t.Errorf("got %q", got)
	}
}

func TestASequenceThatNeverEndsCostsNoMemory(t *testing.T) {
	var f filter
	f.append(nil, []byte("\x1b]0;"+strings.Repeat("a", 1<<20)))
	if len(f.pending) > maxSequence {
		t.Errorf("%d bytes are held", len(f.pending))
	}
}

func TestModesAreUndone(t *testing.T) {
	for text, want := range map[string]string{
		"plain":                  "",
		"\x1b[?1049h\x1b[?1049l": "",
		"\x1b[?1049h\x1b[8m":     "\x1b[m\x1b[?1049l\x1b[m",
		"\x1b[?1002;1006h":       "\x1b[?1002l\x1b[?1006l",
		"\x1b[?25l\x1b[?25l":     "\x1b[?25h",
		"\x1b[>3u":               "\x1b[<99u\x1b[=0u",
		"\x1b[>4;2m\x1b=":        "\x1b[>4m\x1b>",
		"\x1b(0\x0e":             "\x1b(B\x0f",
		"\x1b[2;5r":              "\x1b7\x1b[r\x1b8",
	} {
		_, m := filtered(true, text)
		if got, again := m.restore(), m.restore(); got != want || again != "" {
			t.Errorf("%q is undone by %q and then %q; want %q", text, got, again, want)
		}
	}
}

// What is dropped must not leave its neighbours to form something new.
func TestFilteredOutputIsFinal(t *testing.T) {
	parts := []string{
		"\x1b", "\x1b", "[", "]", "P", "\\", "\a", "21", "52", "0", ";", "?", "t", "m", "c", "h", "\x05", "\x18", "\n",
		"\xc2", "\x9b", "\xe4", "\xb8", "(",
	}
	forbidden := regexp.MustCompile(`\x1b\[21t|\x1b\]52|\x1bP|[\x05\x{80}-\x{9f}]`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		pieces := make([]string, random.IntN(12))
		for i := range pieces {
			pieces[i] = parts[random.IntN(len(parts))]
		}
		got, _ := filtered(true, pieces...)
		whole, _ := filtered(true, strings.Join(pieces, ""))
		again, _ := filtered(true, got)
		if got != whole || got != again || forbidden.MatchString(got) || !utf8.ValidString(got) {
			t.Fatalf("%q gave %q; in one piece %q; filtered again %q", pieces, got, whole, again)
		}
	}
}
