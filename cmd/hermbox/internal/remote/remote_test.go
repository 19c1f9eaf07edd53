package remote

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/wasmtest"
	"github.com/hermbox/hermbox/runtime/backend"
)

func tinyPlugin(t *testing.T) []byte {
	module, err := plugins.Pack(wasmtest.Module{}.Bytes(), []byte("{name: box, version: '1', kind: backend, abi: 1, transport: simple}"))
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func TestDownload(t *testing.T) {
	module := tinyPlugin(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/signed.wasm", "/plain.wasm", "/flaky.wasm":
			_, _ = w.Write(module)
		case "/signed.wasm.minisig":
			fmt.Fprint(w, "trusted comment: here")
		case "/flaky.wasm.minisig":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/moved.wasm":
			http.Redirect(w, r, "/plain.wasm", http.StatusFound)
		case "/huge.wasm":
			w.Header().Set("Content-Length", fmt.Sprint(plugins.MaxSize+1))
		case "/cut.wasm":
			w.Header().Set("Content-Length", fmt.Sprint(len(module)+1))
			_, _ = w.Write(module)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	for name, signed := range map[string]bool{"signed": true, "plain": false, "moved": false} {
		var done int64
		f, err := Fetch(t.Context(), variables{}, server.URL+"/"+name+".wasm", func(n, _ int64) { done = n })
		if err != nil || len(f.Signature()) > 0 != signed || done != int64(len(module)) {
			t.Errorf("%s: got %v after %d bytes", name, err, done)
		}
	}
	for name, words := range map[string]string{"absent": "404", "flaky": "503", "huge": "larger than", "cut": "unexpected EOF"} {
		_, err := Fetch(t.Context(), variables{}, server.URL+"/"+name+".wasm?token=hidden", nil)
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

type neverDials struct{}

func (neverDials) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody}, nil
}

func TestPlainHTTPIsForLoopbackAlone(t *testing.T) {
	for _, test := range []struct {
		url            string
		local, allowed bool
	}{
		{"https://plugins.example/a", false, true},
		{"http://127.0.0.1:1/a", true, true},
		{"http://127.0.0.1:1/a", false, false},
		{"http://plugins.example/a", true, false},
		{"ftp://localhost/a", true, false},
	} {
		response, err := httpsOnly{neverDials{}, test.local}.RoundTrip(httptest.NewRequest(http.MethodGet, test.url, nil))
		if err == nil {
			response.Body.Close()
		}
		if (err == nil) != test.allowed {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestRegistryCannotSwapALayer(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	module := tinyPlugin(t)
	layer := content.NewDescriptorFromBytes(moduleType, module)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "/manifests/"):
			w.Header().Set("Content-Type", ocispec.MediaTypeImageManifest)
			fmt.Fprintf(w, `{"layers":[{"mediaType":%q,"digest":%q,"size":%d}]}`, layer.MediaType, layer.Digest, layer.Size)
		case strings.Contains(r.URL.Path, "/honest/"):
			_, _ = w.Write(module)
		default:
			fmt.Fprint(w, strings.Replace(string(module), "box", "bad", 1))
		}
	}))
	defer server.Close()
	address := strings.Replace(server.URL, "http", "oci", 1)
	if _, err := Fetch(t.Context(), variables{}, address+"/honest:1", nil); err != nil {
		t.Errorf("the control gave %v", err)
	}
	if _, err := Fetch(t.Context(), variables{}, address+"/swapped:1", nil); err == nil || !strings.Contains(abi.AsError(err).Message, "mismatched digest") {
		t.Errorf("got %v", err)
	}
}

type variables struct {
	backend.Host
	values map[string]string
}

func (v variables) Getenv(name string) string { return v.values[name] }

func TestTheProxyComesFromTheProfile(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://process.invalid")
	request := httptest.NewRequest(http.MethodGet, "https://plugins.invalid/a.wasm", nil) // never sent
	for _, c := range []struct {
		values map[string]string
		want   string
	}{
		{nil, ""},
		{map[string]string{"HTTPS_PROXY": "http://profile.invalid"}, "profile.invalid"},
		{map[string]string{"https_proxy": "profile.invalid"}, "profile.invalid"},
		{map[string]string{"HTTPS_PROXY": "http://profile.invalid", "NO_PROXY": "plugins.invalid"}, ""},
	} {
		client := newClient(variables{values: c.values}, request.Host)
		proxy, err := client.Transport.(httpsOnly).next.(*http.Transport).Proxy(request)
		got := ""
		if proxy != nil {
			got = proxy.Host
		}
		if err != nil || got != c.want {
			t.Errorf("with %v the proxy is %q, %v", c.values, got, err)
		}
	}
}
