package hostfuncs

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
	"github.com/hermbox/hermbox/runtime/backend"
)

const token = "Canary-0123456789"

// A policy is a [backend.Host]. It masks within each write only; package plugin tests
// the real redactor.
type policy struct {
	env        map[string]string
	configured map[string]bool
}

func (p policy) Getenv(name string) string      { return p.env[name] }
func (p policy) Configured(setting string) bool { return p.configured[setting] }
func (policy) Redact(text string) string        { return strings.ReplaceAll(text, token, "[REDACTED]") }
func (policy) Progress(string)                  {}

func (p policy) Redactor(w io.Writer) io.WriteCloser { return policyMasker{p, w} }

func (p policy) HelperEnv(names ...string) (env []string) {
	for _, name := range append(names, "PATH") {
		env = append(env, name+"="+p.env[name])
	}
	return env
}

type policyMasker struct {
	policy
	io.Writer
}

func (policyMasker) Close() error { return nil }

func (m policyMasker) Write(p []byte) (int, error) {
	_, err := io.WriteString(m.Writer, m.Redact(string(p)))
	return len(p), err
}

// A rig is a plugin's scope, which a test may change before it starts a call.
type rig struct {
	Scope
	policy
	t   *testing.T
	url string
}

func newRig(t *testing.T, capabilities abi.Capabilities) *rig {
	r := &rig{t: t, policy: policy{env: map[string]string{"ACME_TOKEN": token}, configured: map[string]bool{}}}
	r.Scope = Scope{
		Manifest:    abi.Manifest{Name: "acme", Capabilities: capabilities},
		Sandbox:     backend.Sandbox{Sandbox: abi.Sandbox{ID: "box-1", Settings: map[string]any{}}, Host: r.policy},
		Connections: &Connections{},
	}
	t.Cleanup(r.Connections.Close)
	return r
}

// serve returns a rig whose operator has pointed the plugin at a new server.
func serve(t *testing.T, handler http.HandlerFunc) *rig {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return rigFor(t, server.URL)
}

func rigFor(t *testing.T, url string) *rig {
	origin := func(allow ...string) []abi.Origin {
		credential := &abi.Credential{Env: "ACME_TOKEN", Header: "X-Api-Key", Prefix: "Key "}
		return []abi.Origin{{Origin: "{url}", Allow: allow, Credential: credential, CA: "{ca}"}}
	}
	r := newRig(t, abi.Capabilities{HTTP: origin("GET /boxes/*", "POST /boxes/*"), WebSocket: origin("GET /exec")})
	r.url = url
	r.set("url", url)
	return r
}

func (r *rig) set(setting string, value any) {
	r.Sandbox.Settings[setting], r.configured[setting] = value, true
}

func (r *rig) startWith(ctx context.Context) (guest.Host, *Call) {
	call := NewCall(ctx, r.Scope, func(string) {})
	r.t.Cleanup(call.Close)
	return guest.Host{Fake: call.Serve}, call
}

func (r *rig) start() guest.Host {
	host, _ := r.startWith(r.t.Context())
	return host
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, kind abi.Kind, words string) {
	t.Helper()
	if got := abi.AsError(err); got == nil || got.Kind != kind || !strings.Contains(got.Message, words) {
		t.Errorf("got %#v, want kind %s and %q", got, kind, words)
	}
}
