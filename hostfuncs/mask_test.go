package hostfuncs

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hermbox/hermbox/abi/guest"
)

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
func receivedSoFar(s masker, sent string) string {
	got, _ := io.ReadAll(s.body(checkedRequest{}, &pieces{[]string{sent}, io.ErrUnexpectedEOF}))
	return string(got)
}

func TestPartlyRightGuessFaresLikeAWrongOne(t *testing.T) {
	for _, credential := range []string{token, "with, a delimiter"} {
		s := masker{[]byte(credential)}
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
		if got := receivedSoFar(masker{[]byte(token)}, sent); got != sent {
			t.Errorf("%q came as %q", sent, got)
		}
	}
}

func TestMaskingDoesNotDependOnWhereABodyIsSplit(t *testing.T) {
	const short, long = "abcdefgh", "abcdefgh-1234"
	s := masker{[]byte(short), []byte(long)}
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{short, "abcd", "efgh", "-12", "34", " ", "\n", "a"})).Draw(t, "parts")
		want := strings.NewReplacer(long, maskText, short, maskText).Replace(strings.Join(parts, ""))
		if got := string(must(io.ReadAll(s.body(checkedRequest{}, &pieces{parts, io.EOF})))); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// The rig's host knows token as a secret. Here it is no longer the plugin's.
func TestNoOtherSecretShowsInWhatAPluginGets(t *testing.T) {
	const own = "Own-9876543210"
	r := serve(t, func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("X-Echo", request.URL.RawQuery)
		_, _ = io.WriteString(w, request.URL.RawQuery)
	})
	r.env["ACME_TOKEN"] = own
	for guess, want := range map[string]string{token: token, own: maskText} {
		response := must(r.start().Do(guest.Request{Method: "GET", URL: r.url + "/boxes/1?" + guess}))
		if body := string(must(io.ReadAll(response.Body))); body != want || response.Headers["x-echo"] != want {
			t.Errorf("got %q and %q, want %q", body, response.Headers, want)
		}
		if _, err := r.start().Start("GET", r.url+"/"+guess, nil, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkMask(b *testing.B) {
	s, data := masker{[]byte(token)}, []byte(strings.Repeat("ordinary output\n", 4096))
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		s.mask(data, len(data))
	}
}
