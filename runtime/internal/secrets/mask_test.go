package secrets

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func keeperOf(values ...string) *Set {
	var env []Variable
	for i, value := range values {
		env = append(env, Variable{Name: fmt.Sprintf("N%d_TOKEN", i), Value: value, FromFile: true})
	}
	return New(env, Rules{})
}

func TestRedactAtEverySplit(t *testing.T) {
	k := keeperOf("abcdefgh", "abcdefgh-longer", "efgh1234", "<<abcdefgh>>", "zzzzzzzz")
	for text, want := range map[string]string{
		"nothing abcdefg here":   "nothing abcdefg here",
		"a abcdefgh b":           "a # b",
		"abcdefgh-longer.":       "#.",
		"abcdefgh-long":          "#-long",
		"abcdefgh1234":           "#",
		"abcdefghabcdefgh":       "##",
		"<<abcdefgh>> <<abcdefg": "# <<abcdefg",
		"<<abcdefgh>":            "<<#>",
		"zzzzzzzzzzzzzzzzzzz!":   "#!",
		"\x00\xffabcdefgh\xfe":   "\x00\xff#\xfe",
	} {
		want = strings.ReplaceAll(want, "#", Mask)
		for split := range len(text) + 1 {
			var out strings.Builder
			w := k.Writer(&out)
			fmt.Fprint(w, text[:split])
			fmt.Fprint(w, text[split:])
			if err := w.Close(); err != nil || out.String() != want {
				t.Errorf("%q then %q: got %q, %v; want %q", text[:split], text[split:], &out, err, want)
			}
		}
	}
}

// naiveRedact is the definition that the matcher must agree with.
func naiveRedact(text string, values []string) string {
	var out strings.Builder
	maskedTo := 0
	for i := range len(text) {
		covered := i < maskedTo
		for _, value := range values {
			if strings.HasPrefix(text[i:], value) {
				maskedTo = max(maskedTo, i+len(value))
			}
		}
		if i >= maskedTo {
			out.WriteByte(text[i])
		} else if !covered {
			out.WriteString(Mask)
		}
	}
	return out.String()
}

func TestRedactAgreesWithItsDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		// Values cut from the text itself overlap and nest in every way.
		letters := make([]byte, 120)
		alphabet := 2 + random.IntN(6)
		for i := range letters {
			letters[i] = byte('a' + random.IntN(alphabet))
		}
		text := string(letters)
		var values []string
		for range 1 + random.IntN(6) {
			start := random.IntN(90)
			values = append(values, text[start:start+minLength+random.IntN(22)]+"!"[:random.IntN(2)])
		}
		k, want := keeperOf(values...), naiveRedact(text, values)

		var out strings.Builder
		w := k.Writer(&out)
		for chunk := range slices.Chunk(letters, 1+random.IntN(40)) {
			fmt.Fprintf(w, "%s", chunk)
		}
		w.Close()
		if out.String() != want || k.Mask(text) != want || k.Contains(text) != (want != text) {
			t.Fatalf("values %q in %q:\nstream %q\nwhole  %q\nwant   %q", values, text, &out, k.Mask(text), want)
		}
	}
}

func TestWriterHoldsBackOnlyAPossibleSecret(t *testing.T) {
	for text, want := range map[string]string{
		"Continue? ":   "Continue? ",
		"key: sk-can":  "key: ",
		"key: sk-cat":  "key: sk-cat",
		"is sk-canary": "is " + Mask,
	} {
		var out strings.Builder
		fmt.Fprint(keeperOf("sk-canary").Writer(&out), text)
		if out.String() != want {
			t.Errorf("after %q, before Close: got %q, want %q", text, &out, want)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestWriterPassesCleanOutputWithoutCopying(t *testing.T) {
	chunk := []byte("ordinary output\n")
	same := false
	w := keeperOf("sk-canary").Writer(writerFunc(func(p []byte) (int, error) {
		same = &p[0] == &chunk[0] && len(p) == len(chunk)
		return len(p), nil
	}))
	if _, err := w.Write(chunk); err != nil || !same {
		t.Errorf("err = %v, same slice = %v", err, same)
	}
}

func TestWriterReportsFailure(t *testing.T) {
	w := keeperOf("sk-canary").Writer(writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe }))
	if _, err := io.WriteString(w, "text sk-"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Write: %v", err)
	}
	if err := w.Close(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Close: %v", err)
	}
}

func benchmarkVariables() []Variable {
	var env []Variable
	for i := range 20 {
		prefix := []string{"sk-proj-", "ghp_", "y", "xoxb-"}[i%4]
		value := fmt.Sprintf("%s%.20x", prefix, sha256.Sum256([]byte{byte(i)}))
		env = append(env, Variable{Name: fmt.Sprintf("N%d_TOKEN", i), Value: value, FromFile: true})
	}
	return env
}

func BenchmarkWriter(b *testing.B) {
	env := benchmarkVariables()
	var log, near, all strings.Builder
	for i := range 1000 {
		value := env[i%len(env)].Value
		fmt.Fprintf(&log, "ok  \texample.com/project/pkg%d\t%d.%03ds\tcoverage: %d%% of statements\n", i, i%7, i, i%100)
		near.WriteString(value[:len(value)-1] + "\n")
		all.WriteString(value + "\n")
	}
	for _, input := range [][2]string{{"ordinary", log.String()}, {"yes", "y\n"}, {"near", near.String()}, {"secrets", all.String()}} {
		b.Run(input[0], func(b *testing.B) {
			const size = 32 << 10
			chunk := bytes.Repeat([]byte(input[1]), size/len(input[1])+1)[:size]
			w := New(env, Rules{}).Writer(io.Discard)
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := w.Write(chunk); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
