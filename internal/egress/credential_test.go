package egress

import (
	"encoding/base64"
	"io"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var seed = []byte("seed")

func TestStandInHasTheShapeAndNothingElse(t *testing.T) {
	for shape, values := range map[string][2]string{
		`^ghp_[0-9a-zA-Z]{37}$`:       {token, "ghp_" + strings.Repeat("Z", 37)},
		`^[0-9a-f]{12}-[0-9a-f]{12}$`: {"0123456789ab-0123456789ab", "ffffffffffff-000000000000"},
		`^[0-9a-zA-Z]{12}$`:           {"sk-pass word", "a$b'c\"d\\e;f-"},
	} {
		one, other := NewCredential(seed, "A", values[0]), NewCredential(seed, "A", values[1])
		if !regexp.MustCompile(shape).MatchString(one.StandIn) || one.StandIn != other.StandIn {
			t.Errorf("%q gave %q and %q", values, one.StandIn, other.StandIn)
		}
		if one == NewCredential(seed, "B", values[0]) || one == NewCredential([]byte("other"), "A", values[0]) {
			t.Errorf("%q has the same stand-in for another variable or sandbox", values[0])
		}
	}
}

func TestEveryEchoComesBackAsTheStandIn(t *testing.T) {
	spell := []func(string) string{
		func(s string) string { return s },
		url.QueryEscape,
		func(s string) string { return strings.ReplaceAll(s, "/", `\/`) },
		func(s string) string { return base64.StdEncoding.EncodeToString([]byte("a:" + s)) },
		func(s string) string { return base64.StdEncoding.EncodeToString([]byte("ab:" + s)) },
		func(s string) string { return base64.URLEncoding.EncodeToString([]byte("abc:" + s)) },
	}
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "value"), 0))
		value, alphabet := rapid.SampledFrom([]string{"", "ghp_"}).Draw(t, "prefix"), "abcdefXYZ0123"
		length := rapid.IntRange(8, 120).Draw(t, "length")
		if length >= minToken {
			alphabet += "/+-"
		}
		for range length {
			value += string(alphabet[random.IntN(len(alphabet))])
		}
		c := NewCredential(seed, "A", value)
		var sent, want string
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(spell)-1), 1, 4).Draw(t, "spellings") {
			gap := rapid.StringMatching(`[#\n]{1,70}`).Draw(t, "gap")
			sent, want = sent+gap+spell[i](c.Value), want+gap+spell[i](c.StandIn)
		}
		var parts []string
		for rest := sent; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "part")
			parts, rest = append(parts, rest[:n]), rest[n:]
		}
		if got, _ := io.ReadAll(NewStandInMasker(c).Reader(&pieces{parts, io.EOF})); string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestOverlappingCredentialsKeepTheLength(t *testing.T) {
	m := NewStandInMasker(NewCredential(seed, "A", "abcdefgh"), NewCredential(seed, "B", "efgh1234"))
	if got := m.Text("<abcdefgh1234>"); len(got) != 14 || strings.Contains(got, "efgh") ||
		strings.Contains(got, "1234") {
		t.Errorf("got %q", got)
	}
}

func TestACredentialMayBeShorterInAnotherCase(t *testing.T) {
	c := NewCredential(seed, "A", "abcdefı")
	if got := NewStandInMasker(c).Text(c.Value); got != c.StandIn {
		t.Errorf("got %q", got)
	}
}

func BenchmarkMask(b *testing.B) {
	data := []byte(strings.Repeat("ordinary output\n", 4096))
	for name, m := range map[string]Masker{
		"plugin": NewMasker(token), "stand-in": NewStandInMasker(NewCredential(seed, "A", token)),
		"short stand-in": NewStandInMasker(NewCredential(seed, "A", "pass-word-1234")),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				m.Bytes(data)
			}
		})
	}
}
