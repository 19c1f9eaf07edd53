package terminal

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

func frameOf(size console.Size, output string) Frame {
	e := NewEmulator(size)
	defer e.Close()
	e.Feed([]byte(output))
	return e.Frame(16)
}

var small = console.Size{Rows: 4, Columns: 10}

func TestScreen(t *testing.T) {
	for output, want := range map[string]string{
		"one\r\ntwo\rT\x1b[1;31m!\x1b[m":                  "one\nT!o",
		"a\x1b]0;✳ title\aé\x1bP✳\a.\x1b\\é":              "aéé",
		"a\x9fb\xe2\r\nc":                                 "a\ufffdb\ufffd\nc",
		"abc\x1b[2D\x1b[2000000000X":                      "a",
		"一\r\n$\x1b[?1;1049h\x1b7\n\n\n\nx\x1b[?1049;1l!": "一\n$!",
		"0123456789ab":                                    "0123456789\nab",
		"1\r\n2\r\n3\r\n4\r\n5":                           "2\n3\n4\n5",
		"shell\x1b[?1049heditor":                          "editor",
		"shell\x1b[?1049heditor\x1b[?1049l$":              "shell$",
		"shell\x1b[?47heditor\x1b[?47l":                   "shell",
		"a\x1b[s\x1b[3;3Hb\x1b[uc":                        "ac\n\n  b",
		"a\x1bEb\x1b[3J":                                  "a\nb",
		"\x1b(0lqk\x1b(Bx\x1b[2b":                         "┌─┐xxx",
		"一二三四五六七":                                         "一二三四五\n六七",
		"a一二三四五六":                                         "a一二三四\n五六",
		"0123456789一":                                     "0123456789\n一",
		"e\u0301\x1b]0;title\a\x1b]8;;url\alink":          "e\u0301link",
		"a\u202eb\u009b31mc":                              "ab31mc",
	} {
		if got := frameOf(small, output).Screen().Text; got != want {
			t.Errorf("%q shows %q, want %q", output, got, want)
		}
	}
}

func TestQueriesAreAnswered(t *testing.T) {
	e := NewEmulator(small)
	defer e.Close()
	for query, want := range map[string]string{
		"\x1b[3;7H\x1b[6n": "\x1b[3;7R", "\x1b[5n": "\x1b[0n", "\x1b[c": "\x1b[?62;1;6;22c",
		"\x1b]0;rm -rf\a\x1b[21t": "", "plain": "",
	} {
		if got := string(e.Feed([]byte(query))); got != want {
			t.Errorf("%q is answered with %q, want %q", query, got, want)
		}
	}
}

func TestResizeKeepsTheCursorsRow(t *testing.T) {
	e := NewEmulator(small)
	defer e.Close()
	e.Feed([]byte("1\r\n2\r\n3\r\n$ "))
	e.Resize(console.Size{Rows: 2, Columns: 5})
	if got := e.Frame(16).Screen(); got.Text != "3\n$" || got.CursorRow != 2 || got.CursorColumn != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestSecretsAreMasked(t *testing.T) {
	known := secrets.New(nil, secrets.Rules{Secrets: []string{"sk-0123456789abc", "open  sesame", "first\nsecond"}})
	for output, want := range map[string]string{
		"k=sk-0123456789abc.":                               "k=[REDACTED]\n[REDACTED].",
		"sk-\x1b[31m0123\x1b[m456789abc":                    "[REDACTED]\n[REDACTED]",
		"\x1b[2;1H789abc\x1b[1;1Hsk-0123456":                "[REDACTED]\n[REDACTED]",
		"  sk-01234\r\n  56789abc":                          "  [REDACTED]\n  [REDACTED]",
		"12345open  sesame":                                 "12345[REDACTED]\n[REDACTED]",
		"\x1b[?1049hsk-0123456789abc\r\n1\r\n2\r\n3":        "[REDACTED]\n1\n2\n3",
		"sk-0123456789abc\n\n\n\x1b[?47h\n\n\n\nx\x1b[?47l": "[REDACTED]",
		"first\r\nsecond":                                   "[REDACTED]\n[REDACTED]",
		"sk-0123456789abc\r\n1\r\n2\r\n3":                   "[REDACTED]\n1\n2\n3",
		"\x1b[1msk-0123456789abd\x1b[m\r\nno secret!":       "sk-0123456\n789abd\nno secret!",
	} {
		frame := frameOf(small, output).Mask(known)
		var drawn strings.Builder
		if err := (&Display{To: &drawn}).Draw(frame); err != nil {
			t.Fatal(err)
		}
		redrawn := frameOf(console.Size{Rows: 4, Columns: 40}, drawn.String()).Screen().Text
		got := frame.Screen()
		if got.Text != want || redrawn != want || got.Masked != strings.Contains(want, secrets.Mask) {
			t.Errorf("%q shows %+v, and is drawn as %q, want %q", output, got, redrawn, want)
		}
	}
}

var anyOutput = rapid.Map(rapid.SliceOf(rapid.OneOf(
	rapid.StringMatching(`\x1b\[\??[0-9]{0,4}(;[0-9]{0,2})?[@A-Za-z]`),
	rapid.StringMatching(`\x1b[\]P_78DEMc(]?|[\x00-\x1f]|[a-z ;]{1,12}|[一\x{301}\x{9b}\x{202e}]`),
	rapid.SampledFrom([]string{"\x1b[?1000h", "\x1b[?2004h", "\x1b[?1h", "\x1b[?25l", "\x1b]52;c;eA==\a", "\xff"}),
)), func(parts []string) string { return strings.Join(parts, "") })

func isControl(r rune) bool { return r != '\n' && r != '\t' && (unicode.IsControl(r) || r == '\u202e') }

func TestNoOutputGetsPastTheScreenOrTheLog(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		output := anyOutput.Draw(t, "output")
		frame := frameOf(small, output)
		var log strings.Builder
		fmt.Fprint(TextWriter(&log), output)
		if text := frame.Screen().Text + log.String(); strings.ContainsFunc(text, isControl) {
			t.Fatalf("got %q", text)
		}

		person := NewEmulator(small)
		defer person.Close()
		var drawn strings.Builder
		display := Display{To: &drawn}
		if display.Draw(frame) != nil || display.Close() != nil {
			t.Fatal("it could not be drawn")
		}
		answers := person.Feed([]byte("$ " + drawn.String()))
		after := person.Frame(16)
		if len(answers) > 0 || len(after.Modes) > 0 || after.CursorHidden || after.Screen().Text != "$" {
			t.Fatalf("%q left the answers %q and %+v", &drawn, answers, after)
		}
	})
}

func TestFloodTakesBoundedMemory(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	e := NewEmulator(DefaultSize)
	defer e.Close()
	before, link := heap(), strings.Repeat("x", 8<<10)
	e.Feed([]byte("\x1b[?1049h" + strings.Repeat("x", 100<<10)))
	for i := range 400 {
		flood := fmt.Appendf(nil, "\x1b]8;;%d%s\a%[1]d \x1b[2000000000b\x1b[2000000000I\x1b[2000000000X", i, link)
		for mode := range 200 {
			flood = fmt.Appendf(flood, "\x1b[?%dh\x1b[6n\x1b[c", 10000+200*i+mode)
		}
		if answers := e.Feed(flood); len(answers) > maxAnswers {
			t.Fatalf("%d bytes of answers", len(answers))
		}
	}
	if grown := heap() - before; grown > 4<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
}

func TestTextWriter(t *testing.T) {
	const output = "\x1b[1mbold\x1b[m\r\n10%\r99%\r\r\n\x1b]0;✳ title\a\r\tend \x9fé\a"
	var got strings.Builder
	w := TextWriter(&got)
	for _, b := range []byte(output) {
		if _, err := w.Write([]byte{b}); err != nil {
			t.Fatal(err)
		}
	}
	if want := "bold\n10%\n99%\n\tend \ufffdé"; got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}

func TestEncode(t *testing.T) {
	for keys, want := range map[console.Keys]string{
		{Text: "<Esc>:wq<enter>"}:              "\x1b:wq\r",
		{Text: "a\r\nb\n", Enter: true}:        "a\rb\r\r",
		{Text: "<Ctrl-C><C-d><Ctrl-]><Alt-B>"}: "\x03\x04\x1d\x1bB",
		{Text: "Ctrl-C"}:                       "\x03",
		{Text: "press Ctrl-C"}:                 "press Ctrl-C",
		{Text: "<Up><F5>"}:                     "\x1b[A\x1b[15~",
		{Text: "List<int> a<b <lt>Up> <m-ap>"}: "List<int> a<b <Up> <m-ap>",
		{Text: "<Up>", Literal: true}:          "<Up>",
		{Text: "Ctrl-C", Literal: true}:        "Ctrl-C",
		{Enter: true}:                          "\r",
		{}:                                     "error",
		{Text: "<Ctrl-Banana>"}:                "error",
		{Text: strings.Repeat("x", MaxKeys+1)}: "error",
	} {
		got, err := Frame{}.Encode(keys)
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%.40v is typed as %q, want %q", keys, got, want)
		}
	}
	if got, _ := frameOf(small, "\x1b[?1h").Encode(console.Keys{Text: "<Up>"}); got != "\x1bOA" {
		t.Errorf("a program that asked for the other cursor keys gets %q", got)
	}
}
