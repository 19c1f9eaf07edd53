package capture

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAnySplitKeepsHeadAndTail(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 1)), t.TempDir()
	for range 300 {
		limit, text := 1+random.IntN(50), make([]byte, random.IntN(200))
		for i := range text {
			text[i] = byte('a' + random.IntN(26))
		}
		b := New(limit, dir, ".out")
		for rest := text; len(rest) > 0; {
			n, _ := b.Write(rest[:1+random.IntN(len(rest))])
			rest = rest[n:]
		}

		got, want := b.Finish(), Result{Text: string(text)}
		if head := limit * 2 / 5; len(text) > limit {
			want = Result{Truncated: true, Path: got.Path,
				Text: fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", text[:head], len(text)-limit, text[len(text)-(limit-head):])}
			if copied, err := os.ReadFile(got.Path); string(copied) != string(text) {
				t.Fatalf("the copy of %q is %q, %v", text, copied, err)
			}
		}
		if got != want {
			t.Fatalf("limit %d: got %+v, want %+v", limit, got, want)
		}
	}
	if copies, _ := os.ReadDir(dir); len(copies) != maxSpoolFiles {
		t.Errorf("%d copies are kept", len(copies))
	}
}

func TestCutsFallBetweenCharacters(t *testing.T) {
	for limit := 10; limit < 30; limit++ {
		b := New(limit, t.TempDir(), "")
		fmt.Fprint(b, strings.Repeat("日𝄞", 20))
		if text := b.Finish().Text; !utf8.ValidString(text) {
			t.Errorf("limit %d: %q", limit, text)
		}
	}
}

func TestTheCopyIsBounded(t *testing.T) {
	b := New(100, t.TempDir(), "")
	for range 20 {
		_, _ = b.Write(make([]byte, 1<<20+1))
	}
	if info, err := os.Stat(b.Finish().Path); err != nil || info.Size() != maxSpool {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestAFullDiskLosesOnlyTheCopy(t *testing.T) {
	dir := t.TempDir()
	b := New(10, dir, "")
	fmt.Fprint(b, "head and more")
	b.spool.Close() // every later write fails
	if _, err := fmt.Fprint(b, " -tail-"); err != nil {
		t.Fatal(err)
	}
	got := b.Finish()
	if left, _ := os.ReadDir(dir); got.Err == nil || got.Path != "" || len(left) > 0 || !strings.HasSuffix(got.Text, "\n-tail-") {
		t.Errorf("got %+v, and %d files", got, len(left))
	}
}
