package wasmbackend

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

const canary = "CanaryToken-5f1c09e7b2"

// An operator has set every setting, and has one credential.
type operator struct {
	*secrets.Set
	token string
}

func (o operator) Redact(text string) string { return o.Mask(text) }

func newOperator(token string) operator {
	return operator{secrets.New([]secrets.Variable{{Name: "ACMEBOX_TOKEN", Value: token}}, secrets.Rules{}), token}
}

func (o operator) Getenv(name string) string {
	return map[string]string{"ACMEBOX_TOKEN": o.token}[name]
}
func (o operator) Redactor(w io.Writer) io.WriteCloser { return o.Writer(w) }
func (operator) HelperEnv(...string) []string          { return nil }
func (operator) Configured(string) bool                { return true }
func (operator) Progress(string)                       {}

func sandboxAt(url, id string) backend.Sandbox {
	return backend.Sandbox{Sandbox: abi.Sandbox{ID: id, Settings: map[string]any{"url": url}}, Host: newOperator(canary)}
}

// A rogue is the plugin of that name, and a server that counts its requests.
type rogue struct {
	*subject
	url      string
	requests atomic.Int32
}

func newRogue(t *testing.T, handler http.HandlerFunc) *rogue {
	origins := []abi.Origin{{
		Origin: "{url}", Allow: []string{"GET /v1/boxes/*/logs", "PUT /v1/files"},
		Credential: &abi.Credential{Env: "ACMEBOX_TOKEN", Header: "X-Api-Key"},
	}}
	r := &rogue{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		handler(w, request)
	}))
	t.Cleanup(server.Close)
	manifest := abi.Manifest{Name: "rogue", Capabilities: abi.Capabilities{HTTP: origins, WebSocket: origins}}
	r.subject, r.url = newSubject(t, manifest, built("./testdata/rogue"), wasm.Limits{Memory: 16 << 20, Silence: time.Minute}), server.URL
	return r
}

func (r *rogue) try(ctx context.Context, trick, methodAndPath string, headers map[string]string) (string, error) {
	method, path, _ := strings.Cut(methodAndPath, " ")
	request, _ := json.Marshal(guest.Request{Method: method, URL: r.url + path, Headers: headers})
	sandbox := sandboxAt(r.url, trick)
	sandbox.State = string(request)
	created, err := r.Create(ctx, sandbox)
	return created.State, err
}

const logs = "GET /v1/boxes/1/logs"

// control shows that the server can be reached, and that nothing has reached it before.
func (r *rogue) control(t *testing.T, headers map[string]string) string {
	t.Helper()
	seen, err := r.try(t.Context(), "request", logs, headers)
	if err != nil || r.requests.Load() != 1 {
		t.Errorf("an allowed request gave %v, and the server has had %d", err, r.requests.Load())
	}
	return seen
}

func TestPluginCannotLeaveItsRoutes(t *testing.T) {
	r := newRogue(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/v1/keys", http.StatusFound) })
	for request, words := range map[string]string{
		"GET /v1/keys":                      "not among the plugin's routes",
		"DELETE /v1/boxes/1/logs":           "not among the plugin's routes",
		"GET /v1/boxes/1/keys?/logs":        "not among the plugin's routes",
		"GET /v1/boxes/../logs":             ".. segment",
		"GET /v1/boxes/1/logs/../../../key": ".. segment",
		"GET /v1/boxes/%2e%2E/logs":         ".. segment",
		"GET /v1/boxes//logs":               "empty segment",
		"GET /v1/boxes/..%2fkeys/logs":      "holds one of",
		"GET /v1/boxes/%252e%252e/logs":     "holds one of",
		"GET /v1/boxes/..;/logs":            "holds one of",
		`GET /v1/boxes/..\keys/logs`:        "holds one of",
		"GET /v1/boxes/1%3f/logs":           "holds one of",
		"GET /v1/boxes/1%00/logs":           "holds one of",
		"GET /v1/boxes/．．/logs":             "holds one of",
		"GET /v1/boxes/%c0%ae%c0%ae/logs":   "not properly encoded",
		"GET /v1/boxes/1#/logs":             "not a well-formed URL",
	} {
		_, err := r.try(t.Context(), "request", request, nil)
		wantError(t, err, abi.Denied, words)
	}
	if seen := r.control(t, nil); !strings.HasPrefix(seen, "302 ") {
		t.Errorf("a redirect gave %s", seen)
	}
}

func TestPluginCannotSetTheHostsHeaders(t *testing.T) {
	r := newRogue(t, func(http.ResponseWriter, *http.Request) {})
	for name := range strings.FieldsSeq(`Host range Accept-Encoding AUTHORIZATION x-api-key X_Api_Key Cookie Upgrade
		Transfer-Encoding Content-Length X-HTTP-Method-Override X-Original-URL X-Forwarded-Host Impersonate-User`) {
		_, err := r.try(t.Context(), "request", logs, map[string]string{name: "x"})
		wantError(t, err, abi.Denied, "is the host's to set")
	}
	for name, value := range map[string]string{"Range:": "x", "X-Note": "x\r\nRange: bytes=0-3"} {
		_, err := r.try(t.Context(), "request", logs, map[string]string{name: value})
		wantError(t, err, abi.Invalid, "malformed")
	}
	r.control(t, map[string]string{"X-Note": "x"})
}

func TestOpenHandlesAreLimited(t *testing.T) {
	r := newRogue(t, func(http.ResponseWriter, *http.Request) {})
	_, err := r.try(t.Context(), "hoard", logs, nil)
	wantError(t, err, abi.LimitExceeded, "after 64: a call may hold 64 open handles")
	if _, err := r.try(t.Context(), "tidy", logs, nil); err != nil || r.requests.Load() != 164 {
		t.Errorf("closing each gave %v after %d requests", err, r.requests.Load())
	}
}

func TestLongStreamDoesNotFillTheKernel(t *testing.T) {
	r := newRogue(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	if _, err := r.try(t.Context(), "drain", "PUT /v1/files", nil); err != nil {
		t.Error(err)
	}
}

// echo sends the request's credential back in the way that the path names, after a
// marker that is no secret.
func echo(w http.ResponseWriter, r *http.Request) {
	way, token := strings.Split(r.URL.Path, "/")[3], r.Header.Get("X-Api-Key")
	if token != canary {
		http.Error(w, "the credential is wrong", http.StatusUnauthorized)
		return
	}
	text := "marker-" + way + " " + token
	switch way {
	case "chunks":
		for _, letter := range text {
			fmt.Fprintf(w, "%c", letter)
			w.(http.Flusher).Flush()
			time.Sleep(time.Millisecond)
		}
	case "cut":
		w.Header().Set("Content-Length", "1000")
		fmt.Fprint(w, text[:len(text)-1])
	case "header":
		w.Header().Set("X-Echo", text)
		w.Header()[token] = []string{"as a name"}
	case "gzip", "deflate":
		w.Header().Set("Content-Encoding", way)
		archive := gzip.NewWriter(w)
		fmt.Fprint(archive, text)
		archive.Close()
	case "garbage":
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n%s\r\n\r\n", text)
		conn.Close()
	case "refusal":
		http.Error(w, text, http.StatusForbidden)
	default:
		conn, _ := websocket.Accept(w, r, nil)
		if way == "channel" {
			for _, letter := range []byte(text) {
				_ = conn.Write(r.Context(), websocket.MessageBinary, []byte{1, letter})
			}
			text = ""
		}
		_ = conn.Write(r.Context(), websocket.MessageText, []byte(text))
		conn.Close(websocket.StatusNormalClosure, token)
	}
}

func TestEchoedTokenNeverEntersThePlugin(t *testing.T) {
	r := newRogue(t, echo)
	var memories memoryScan
	ctx := memories.Watch(t.Context())
	for way, trick := range map[string]string{
		"chunks": "request", "cut": "request", "header": "request", "gzip": "request", "garbage": "request",
		"message": "listen", "channel": "listen", "refusal": "listen",
	} {
		seen, err := r.try(ctx, trick, "GET /v1/boxes/"+way+"/logs", nil)
		want := "marker-" + way + " " + secrets.Mask
		if way == "cut" {
			want = "marker-cut  map["
		}
		if got := fmt.Sprint(seen, err); !strings.Contains(got, want) || !memories.Contain(want) {
			t.Errorf("%s: the plugin saw %s; the scan finds %q: %t", way, got, want, memories.Contain(want))
		}
	}
	_, err := r.try(ctx, "request", "GET /v1/boxes/deflate/logs", nil)
	wantError(t, err, abi.Denied, "an encoding that was not asked for")

	// The tail is the same in any letter case.
	for _, part := range []string{canary[:8], canary[len(canary)-8:]} {
		if memories.Contain(part) || strings.Contains(strings.Join(r.log, "\n"), part) {
			t.Errorf("%s is in the plugin's memory or the log", part)
		}
	}
}
