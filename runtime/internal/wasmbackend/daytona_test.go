package wasmbackend

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
	"github.com/hermbox/hermbox/builtin/bundled"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A keyHolder is an operator whose every credential is the same.
type keyHolder struct{ operator }

func (k keyHolder) Getenv(name string) string {
	if !strings.HasSuffix(name, "_API_KEY") {
		return ""
	}
	return k.token
}

func TestDaytonaIsNotGivenASandboxsVariablesOrProxy(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"env":{"KEY":"hunter2"},"outboundProxyUrl":"http://me:hunter2@proxy.example",
			"labels":{"hermbox-image":"corp/env:1"}}`)
	}))
	defer server.Close()
	file, err := bundled.Find("daytona")
	if err != nil {
		t.Fatal(err)
	}
	s := New(file.Manifest(), nil, Host{Log: func(_, _ string) {}})
	defer s.Close()
	sandbox := backend.Sandbox{Host: keyHolder{newOperator(canary)}, Sandbox: abi.Sandbox{Settings: map[string]any{"api_url": server.URL}}}
	for _, shown := range []bool{false, true} {
		call := s.newCall(t.Context(), sandbox)
		var reply json.RawMessage
		err := guest.Host{Fake: call.Serve}.JSON("GET", server.URL+"/sandbox/box", nil, &reply)
		call.Close()
		if err != nil || strings.Contains(string(reply), "hunter2") != shown || !strings.Contains(string(reply), "corp/env:1") {
			t.Errorf("got %s, %v", reply, err)
		}
		s.manifest.Capabilities.HTTP[0].Secrets = nil // the control
	}
}
