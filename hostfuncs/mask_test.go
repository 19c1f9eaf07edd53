package hostfuncs

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi/guest"
	"github.com/hermbox/hermbox/internal/egress"
)

// The rig's host knows token as a secret. Here it is no longer the plugin's.
func TestNoOtherSecretShowsInWhatAPluginGets(t *testing.T) {
	const own = "Own-9876543210"
	r := serve(t, func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("X-Echo", request.URL.RawQuery)
		_, _ = io.WriteString(w, request.URL.RawQuery)
	})
	r.env["ACME_TOKEN"] = own
	for guess, want := range map[string]string{token: token, own: egress.MaskText} {
		response := must(r.start().Do(guest.Request{Method: "GET", URL: r.url + "/boxes/1?" + guess}))
		if body := string(must(io.ReadAll(response.Body))); body != want || response.Headers["x-echo"] != want {
			t.Errorf("got %q and %q, want %q", body, response.Headers, want)
		}
		if _, err := r.start().Start("GET", r.url+"/"+guess, nil, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
