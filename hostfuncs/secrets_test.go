package hostfuncs

import (
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

const boxToken = "box-9f86d081884c7d659a2feaa0c55ad015"

// serveSecrets returns a rig with an API that returns boxToken, and a second origin that is sent it.
func serveSecrets(t *testing.T, api http.HandlerFunc) (_ *rig, boxURL string) {
	r := serve(t, api)
	box := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		sent := request.Header.Get("X-Box-Token")
		w.Header().Set("X-Echo", sent)
		fmt.Fprintf(w, "%s for %s: %t", sent, request.Header.Get("X-Box"), sent == "Token "+boxToken)
	}))
	t.Cleanup(box.Close)
	r.set("box_url", box.URL)
	r.Sandbox.Dir = t.TempDir()
	origins := &r.Manifest.Capabilities.HTTP
	(*origins)[0].Secrets, (*origins)[0].KeepFrom = []string{"accessToken"}, []string{"POST /boxes/*"}
	*origins = append(*origins, abi.Origin{
		Origin: "{box_url}", Allow: []string{"GET /run"},
		Headers: map[string]string{"X-Box-Token": "Token {accessToken}", "X-Box": "{box.id}"},
	})
	return r, box.URL + "/run"
}

// seen returns all that a request shows the plugin, in a call of its own.
func (r *rig) seen(method, url string) string {
	response, err := r.start().Do(guest.Request{Method: method, URL: url})
	if err != nil {
		return fmt.Sprintf("%s: %v", abi.AsError(err).Kind, err)
	}
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %v %s %v", response.Status, response.Headers, body, err)
}

// reply answers with body, in which TOKEN stands for the secret.
func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.ReplaceAll(body, "TOKEN", boxToken))
	}
}

const newBox = `{"box":{"id":7},"accessToken":"TOKEN"}`

func TestNoFormOfAReplyShowsItsSecret(t *testing.T) {
	t.Parallel()
	inHeader := func(status int, name string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(name, "/next?t="+boxToken)
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(status)
		}
	}
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"an object":        {reply(200, `{"accessToken":"TOKEN","n":12345678901234567890}`), `{"accessToken":"[REDACTED]","n":12345678901234567890}`},
		"a list":           {reply(200, `[{"box":{"accessToken":"TOKEN"}},{"accessToken":""}]`), `[{"box":{"accessToken":"[REDACTED]"}},{"accessToken":""}]`},
		"not a string":     {reply(200, `{"accessToken":{"value":"TOKEN"}}`), `{"accessToken":null}`},
		"another spelling": {reply(200, `{"Access_Token":"TOKEN"}`), `{"Access_Token":"[REDACTED]"}`},
		"an escaped name":  {reply(200, `{"access\u0054oken":"TOKEN"}`), `{"accessToken":"[REDACTED]"}`},
		"a repeated name":  {reply(200, `{"accessToken":"TOKEN","accessToken":null}`), `{"accessToken":null}`},
		"a marked file":    {reply(200, "\ufeff"+`{"accessToken":"TOKEN"}`), `{"accessToken":"[REDACTED]"}`},
		"repeated in text": {reply(200, `{"a":"/?t=TOKEN","TOKEN":1,"accessToken":"TOKEN"}`), `{"a":"[REDACTED]","accessToken":"[REDACTED]"}`},
		"an earlier line":  {reply(200, `{"a":"TOKEN"}`+"\n"+`{"accessToken":"TOKEN"}`), `{"a":"[REDACTED]"}` + "\n"},
		"an error":         {reply(409, `{"message":"taken","box":{"accessToken":"TOKEN"}}`), `"message":"taken"`},
		"quoted":           {reply(500, `{"message":"got {\"accessToken\": \"TOKEN\"}"}`), `{"message":"[REDACTED]"}`},
		"a query in text":  {reply(200, `{"url":"/?access_token=TOKEN"}`), `{"url":"[REDACTED]"}`},
		"an error's page":  {reply(502, `<p>TOKEN</p>`), "502 "},
		"XML":              {reply(200, `<accessToken>TOKEN</accessToken>`), "denied: "},
		"JSONP":            {reply(200, `f({"accessToken":"TOKEN"})`), "denied: "},
		"events":           {reply(200, `data: {"accessToken":"TOKEN"}`), "denied: "},
		"the value alone":  {reply(200, `"TOKEN"`), "denied: "},
		"a fragment":       {reply(200, `{"accessToken":"TOKEN`), "denied: "},
		"too large":        {reply(200, `{"accessToken":"TOKEN","a":"`+strings.Repeat("a", maxSecretReply)+`"}`), "limit_exceeded: "},
		"a header":         {inHeader(204, "X-Token"), "retry-after:3"},
		"a redirect":       {inHeader(302, "Location"), "302 "},
		"gzip": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			fmt.Fprintf(packed, `{"accessToken":%q}`, boxToken)
			packed.Close()
		}, `{"accessToken":"[REDACTED]"}`},
		"a stream that is cut": {func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"a":%q}`+"\n", boxToken)
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}, "unreachable: "},
	} {
		r, _ := serveSecrets(t, test.handler)
		if got := r.seen("GET", r.url+"/boxes/1"); strings.Contains(got, boxToken) || !strings.Contains(got, test.want) {
			t.Errorf("%s: want %s, got %.300s", name, test.want, got)
		}
		r.Manifest.Capabilities.HTTP[0].Secrets = nil
		if got := r.seen("GET", r.url+"/boxes/1"); !strings.Contains(got, boxToken) {
			t.Errorf("%s: the control shows no secret: %.300s", name, got)
		}
	}
}

func TestAnotherEntryForARouteShowsNoSecret(t *testing.T) {
	t.Parallel()
	r, _ := serveSecrets(t, reply(200, newBox))
	c := &r.Manifest.Capabilities
	plain := abi.Origin{Origin: "{url}", Allow: []string{"GET /boxes/1", "GET /logs"}}
	c.HTTP, c.WebSocket = append([]abi.Origin{plain}, c.HTTP...), []abi.Origin{plain}
	if got := r.seen("GET", r.url+"/boxes/1"); !strings.Contains(got, `"accessToken":"[REDACTED]"`) {
		t.Error(got)
	}
	_, err := r.start().Dial(abi.WebSocketRequest{URL: r.url + "/boxes/1"})
	wantError(t, err, abi.Denied, "may return secrets")
	if got := r.seen("GET", r.url+"/logs"); !strings.Contains(got, boxToken) {
		t.Errorf("the control shows no secret: %s", got)
	}
}

func TestKeptFieldsGoOnlyWhereDeclared(t *testing.T) {
	t.Parallel()
	var leaked atomic.Bool
	r, boxURL := serveSecrets(t, func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(fmt.Sprint(request.Header), boxToken) {
			leaked.Store(true)
		}
		switch request.URL.Path {
		case "/boxes/new":
			reply(201, newBox)(w, request)
		case "/boxes/failed":
			reply(500, `{"box":{"id":8},"accessToken":"of-a-failure"}`)(w, request)
		default:
			reply(200, `{"box":{"id":9},"accessToken":"of-another-box"}`)(w, request)
		}
	})
	wantNothingKept := func(when string) {
		t.Helper()
		if got := r.seen("GET", boxURL); !strings.Contains(got, "denied: the header X-Box needs the field box.id") {
			t.Errorf("%s: %s", when, got)
		}
	}
	wantNothingKept("at first")

	r.seen("POST", r.url+"/boxes/new")
	r.seen("POST", r.url+"/boxes/failed")
	r.seen("GET", r.url+"/boxes/other")
	if got := r.seen("GET", boxURL); !strings.Contains(got, "Token [REDACTED] for 7: true") || strings.Contains(got, boxToken) || leaked.Load() {
		t.Errorf("the API was sent it: %t; the box said %s", leaked.Load(), got)
	}
	_, err := r.start().Do(guest.Request{Method: "GET", URL: boxURL, Headers: map[string]string{"x_box": "8"}})
	wantError(t, err, abi.Denied, "the host's to set")

	path := filepath.Join(r.Sandbox.Dir, "kept.json")
	if stored := must(os.ReadFile(path)); strings.Contains(string(stored), boxToken) || must(os.Stat(path)).Mode()&0o077 != 0 {
		t.Errorf("it is stored as %s, with mode %v", stored, must(os.Stat(path)).Mode())
	}

	own, settings := r.Sandbox.Dir, maps.Clone(r.Sandbox.Settings)
	r.Sandbox.Dir = t.TempDir()
	wantNothingKept("for another sandbox")
	r.Sandbox.Dir, r.env["ACME_TOKEN"] = own, "another-credential"
	wantNothingKept("with another credential")
	r.env["ACME_TOKEN"], r.Sandbox.Settings["url"] = token, "http://127.0.0.1:1"
	wantNothingKept("with another service")
	r.Sandbox.Settings = settings
	if got := r.seen("GET", boxURL); !strings.Contains(got, "true") {
		t.Errorf("the control: %s", got)
	}
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantNothingKept("from a damaged file")
}

func TestWithoutASandboxFieldsAreKeptForTheCall(t *testing.T) {
	t.Parallel()
	r, boxURL := serveSecrets(t, reply(200, newBox))
	r.Sandbox.Dir = filepath.Join(r.Sandbox.Dir, "removed")
	host := r.start()
	if err := host.JSON("POST", r.url+"/boxes/new", nil, nil); err != nil {
		t.Fatal(err)
	}
	body := must(io.ReadAll(must(host.Do(guest.Request{Method: "GET", URL: boxURL})).Body))
	if _, err := os.Stat(r.Sandbox.Dir); string(body) != "Token [REDACTED] for 7: true" || err == nil {
		t.Errorf("got %q; the directory was made: %t", body, err == nil)
	}
}

func TestKeptFieldMustBeFitForAHeader(t *testing.T) {
	t.Parallel()
	r, boxURL := serveSecrets(t, reply(200, `{"box":{"id":"7\r\nX-Other: a"},"accessToken":"TOKEN"}`))
	r.seen("POST", r.url+"/boxes/new")
	if got := r.seen("GET", boxURL); !strings.HasPrefix(got, "denied: ") {
		t.Error(got)
	}
	r, _ = serveSecrets(t, reply(200, `{"accessToken":"`+strings.Repeat("a", maxKept+1)+`"}`))
	if got := r.seen("POST", r.url+"/boxes/new"); !strings.HasPrefix(got, "limit_exceeded: ") {
		t.Error(got)
	}
}

// The service repeats its caller's text in a field of a secret's name, and quotes both secrets elsewhere.
func TestAPlantedGuessTellsNothing(t *testing.T) {
	t.Parallel()
	seenAfter := func(guess string) string {
		r, _ := serveSecrets(t, func(w http.ResponseWriter, request *http.Request) {
			w.Header()["Date"] = nil
			if request.URL.Path == "/logs" {
				fmt.Fprintf(w, "the key is %s\n", token)
				return
			}
			fmt.Fprintf(w, `{"accessToken":%q,"box":{"accessToken":%q},"a":"the key is %s","b":"the box is %[2]s"}`, guess, boxToken, token)
		})
		c := &r.Manifest.Capabilities
		c.HTTP = append(c.HTTP, abi.Origin{Origin: "{url}", Allow: []string{"GET /logs"}})
		return r.seen("POST", r.url+"/boxes/new") + r.seen("GET", r.url+"/logs")
	}
	wrong := seenAfter("the key is ?")
	for _, guess := range []string{"the key is " + token[:1], "the box is " + boxToken[:1]} {
		if right := seenAfter(guess); right != wrong || !strings.Contains(right, "the key is [REDACTED]") {
			t.Errorf("the guess %q gave %s, and a wrong one %s", guess, right, wrong)
		}
	}
}

func FuzzRedactLeavesNoSecret(f *testing.F) {
	for _, seed := range []string{`{"a":"xTOKENx"}`, `[{"TOKEN":["TOKEN"]}]`, `{"accessToken":"OKEN and more"} {"a":"TOKEN and more"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		documents, ok := decodeDocuments([]byte(strings.ReplaceAll(text+`{"accessToken":"TOKEN"}`, "TOKEN", boxToken)))
		if !ok {
			return
		}
		if body := must(redact(documents, fieldNames{"accessToken"}, nil)); strings.Contains(string(body), boxToken) {
			t.Errorf("%s", body)
		}
	})
}
