package egress

import (
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const token = "ghp_R3alT0kenQ7w8e9r0t1y2u3i4o5p6a7s8d9f0"

// pieces is a body that gives one of its strings to each read.
type pieces struct {
	left []string
	end  error
}

func (p *pieces) Read(buffer []byte) (int, error) {
	if len(p.left) == 0 {
		return 0, p.end
	}
	n := copy(buffer, p.left[0])
	if p.left[0] = p.left[0][n:]; p.left[0] == "" {
		p.left = p.left[1:]
	}
	return n, nil
}

// receivedSoFar returns what a plugin gets of a response that has not ended.
func receivedSoFar(s Masker, sent string) string {
	got, _ := io.ReadAll(s.Reader(&pieces{[]string{sent}, io.ErrUnexpectedEOF}))
	return string(got)
}

func TestPartlyRightGuessFaresLikeAWrongOne(t *testing.T) {
	for _, credential := range []string{token, "with, a delimiter"} {
		s := NewMasker(credential)
		for n := 1; n < len(credential); n++ {
			for _, form := range []string{"#", "guess: #", "#\n", `{"guess":"#"}`, strings.Repeat("x", 50) + "#"} {
				right := receivedSoFar(s, strings.Replace(form, "#", credential[:n], 1))
				wrong := receivedSoFar(s, strings.Replace(form, "#", strings.Repeat("?", n), 1))
				if len(right) != len(wrong) {
					t.Errorf("a right guess gave %q, and a wrong one %q", right, wrong)
				}
			}
		}
		if got := receivedSoFar(s, "is "+credential+"\n"); got != "is [REDACTED]\n" {
			t.Errorf("the whole credential gave %q", got)
		}
	}
}

func TestWholeMessagesAreNotHeldBack(t *testing.T) {
	for _, sent := range []string{"a line\n", `{"a":1}`, "\x1erecord\x00", "$ "} {
		if got := receivedSoFar(NewMasker(token), sent); got != sent {
			t.Errorf("%q came as %q", sent, got)
		}
	}
}

func TestMaskingDoesNotDependOnWhereABodyIsSplit(t *testing.T) {
	const short, long = "abcdefgh", "abcdefgh-1234"
	s := NewMasker(short, long)
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{
			short, "abcd", "efgh", "-12", "34", " ", "\n", "a",
		})).Draw(t, "parts")
		want := strings.NewReplacer(long, MaskText, short, MaskText).Replace(strings.Join(parts, ""))
		if got, _ := io.ReadAll(s.Reader(&pieces{parts, io.EOF})); string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
