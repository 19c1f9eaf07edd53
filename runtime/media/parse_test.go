package media

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// An example with no paths must come back unchanged.
var examples = []struct {
	in, text string
	paths    []string
}{
	{"Here.\nMEDIA:/w/a.png\nDone.", "Here.\nDone.", []string{"/w/a.png"}},
	{"a\r\nMEDIA:/w/a.png\r\nb MEDIA:~/b\r\n", "a\r\nb\r\n", []string{"/w/a.png", "~/b"}},
	{"\ufeffMEDIA:/w/a.png\n", "", []string{"/w/a.png"}},
	{"Sent with MEDIA:\n\nMEDIA:/t/Q3 plan/final draft.pdf", "Sent with MEDIA:\n\n", []string{"/t/Q3 plan/final draft.pdf"}},
	{"MEDIA:/t/Makefile\nMEDIA:/t/n.md\nMEDIA:/t/x.tar.zst", "", []string{"/t/Makefile", "/t/n.md", "/t/x.tar.zst"}},
	{"ok MEDIA:/t/big chart.png\n", "ok\n", []string{"/t/big chart.png"}},
	{"see MEDIA:/w/x.py and b.png", "see and b.png", []string{"/w/x.py"}},
	{"MEDIA:/w/Makefile is new", "is new", []string{"/w/Makefile"}},
	{"MEDIA:/w/Makefile replaces /w/old.mk", "replaces /w/old.mk", []string{"/w/Makefile"}},
	{"MEDIA:/w/v1.2 final/report (1).pdf", "", []string{"/w/v1.2 final/report (1).pdf"}},
	{"Done: MEDIA:/w/a.png. Next?", "Done: . Next?", []string{"/w/a.png"}},
	{"MEDIA:/w/a.pngMEDIA:/w/b.png media: /w/c.png", "", []string{"/w/a.png", "/w/b.png", "/w/c.png"}},
	{"- MEDIA:/a.png\n2. MEDIA:/b.png\n- c", "- c", []string{"/a.png", "/b.png"}},
	{"**MEDIA:/a.png** _MEDIA:/b_c_ ***MEDIA:/d***", "", []string{"/a.png", "/b_c", "/d"}},
	{"**MEDIA:** /a.png\nMEDIA: **/b.png**", "", []string{"/a.png", "/b.png"}},
	{`x (MEDIA:/a.png) "MEDIA:/b" 'MEDIA:/c.d' y`, "x y", []string{"/a.png", "/b", "/c.d"}},
	{"MEDIA:\"/a b.c d\" MEDIA:'/e, f' MEDIA: `/g h` MEDIA:“/i j”", "", []string{"/a b.c d", "/e, f", "/g h", "/i j"}},
	{`MEDIA:"/a.png`, "", []string{"/a.png"}},
	{"图：MEDIA:/w/报告（终）.pdf。好", "图：。好", []string{"/w/报告（终）.pdf"}},
	{"见「MEDIA:/w/图」和MEDIA:/w/a.png已发", "见和已发", []string{"/w/图", "/w/a.png"}},
	{"| a | MEDIA:/w/a | b.c |", "| a | | b.c |", []string{"/w/a"}},
	{`MEDIA:C:\Users\a.png`, "", []string{`C:\Users\a.png`}},
	{"MEDIA:out/chart.png", "", []string{"out/chart.png"}},
	{"a ` tick MEDIA:/a.png", "a ` tick", []string{"/a.png"}},
	{"```x``` MEDIA:/a.png", "```x```", []string{"/a.png"}},
	{"```\nMEDIA:/a.png\n```\nMEDIA:/b.png", "```\nMEDIA:/a.png\n```\n", []string{"/b.png"}},

	{in: "````md\n```\nMEDIA:/a.png\n```\nMEDIA:/b.png\n````"},
	{in: "~~~\r\nMEDIA:/a.png\r\n~~~\r\n"},
	{in: "\ufeff```\nMEDIA:/never/closed.png"},
	{in: "1. ```sh\n   MEDIA:/a.png\n   ```"},
	{in: "Write `MEDIA:/a.png` or ``a ` MEDIA:/b.png``."},
	{in: "  > MEDIA:/a.png"},
	{in: `{"out": "saved \" MEDIA:/a.png"}`},
	{in: "MEDIA:\n/a.png"},
	{in: "MEDIA:<path>, MEDIA: see a.png, MEDIA:https://example.com/a.png"},
	{in: "social media: /r/golang, MULTIMEDIA:/a.png"},
}

func TestParse(t *testing.T) {
	for _, e := range examples {
		if e.paths == nil {
			e.text = e.in
		}
		if text, paths := Parse(e.in, nil); text != e.text || !slices.Equal(paths, e.paths) {
			t.Errorf("%q: got %q and %q, want %q and %q", e.in, text, paths, e.text, e.paths)
		}
	}
}

func TestFilesThatExistSettleWhereAPathEnds(t *testing.T) {
	for _, c := range []struct{ in, file, text string }{
		{"MEDIA:/w/Makefile builds main.go", "/w/Makefile", "builds main.go"},
		{"MEDIA:/w/my notes are here", "/w/my notes", "are here"},
		{"MEDIA:/w/my.app data/x.png", "/w/my.app data/x.png", ""},
	} {
		if text, paths := Parse(c.in, func(path string) bool { return path == c.file }); text != c.text || paths[0] != c.file {
			t.Errorf("%q: got %q and %q", c.in, text, paths)
		}
		if _, guessed := Parse(c.in, nil); guessed[0] == c.file {
			t.Errorf("%q is not ambiguous", c.in)
		}
	}
}

func streamed(pieces ...string) (text string, paths []string) {
	var p Parser
	for _, piece := range pieces {
		more, found := p.Feed(piece)
		text, paths = text+more, append(paths, found...)
	}
	more, found := p.Flush()
	return text + more, append(paths, found...)
}

func FuzzParse(f *testing.F) {
	for _, e := range examples {
		f.Add(e.in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		text, paths := Parse(in, nil)
		if paths == nil && text != in {
			t.Fatalf("text with no tag became %q", text)
		}
		removed := 0
		for _, path := range paths {
			removed += len(keyword + path)
			if path == "" || strings.Contains(path, "\n") || !strings.Contains(in, path) {
				t.Fatalf("found the path %q", path)
			}
		}
		if len(text) > len(in)-removed {
			t.Fatalf("found %q, but left %q", paths, text)
		}
		for i := range min(len(in), 200) {
			if got, found := streamed(in[:i], in[i:]); got != text || !slices.Equal(found, paths) {
				t.Fatalf("split at %d: got %q and %q, want %q and %q", i, got, found, text, paths)
			}
		}
		if got, found := streamed(strings.Split(in, "")...); got != text || !slices.Equal(found, paths) {
			t.Fatalf("one character at a time: got %q and %q", got, found)
		}
	})
}

// The rate must not fall as a hostile line grows.
func BenchmarkParse(b *testing.B) {
	for _, unit := range []string{"plain prose, ", "MEDIA:", "MEDIA:/a ", "MEDIA:“", "media: /a b", "` `` ", `": "\`, "*"} {
		for _, size := range []int{64 << 10, 4 << 20} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprintf("%q/%d", unit, size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					Parse(text, nil)
				}
			})
		}
	}
}

func TestProseMayRunOnFromAPath(t *testing.T) {
	for _, tt := range []struct{ in, file, text string }{
		{"MEDIA:/x/plot.pngHere is the plot", "/x/plot.png", "Here is the plot"},
		{"MEDIA:/x/a.mp4Unfortunately, it is short.", "/x/a.mp4", "Unfortunately, it is short."},
		{"MEDIA:/x/a.pbxProj is new", "/x/a.pbxProj", "is new"},
		{"MEDIA:/x/my.appData/a.pngSee", "/x/my.appData/a.png", "See"},
	} {
		text, paths := Parse(tt.in, func(path string) bool { return path == tt.file })
		if text != tt.text || len(paths) != 1 || paths[0] != tt.file {
			t.Errorf("%q gave %q and %q", tt.in, text, paths)
		}
	}
}
