// Package dashboard serves the page that shows a runtime through its HTTP API. The files
// hold no data, and are served as they are written.
//
// They are plain JavaScript modules, with no build step. `npm run lint` in this folder checks their type
// annotations, and `go test ./tests -run '^$' -bench Dashboard` times the page with 1,000 sessions.
package dashboard

import (
	"embed"
	"net/http"
	"path"
)

//go:embed assets
var assets embed.FS

// policy lets the page load and call nothing but its own server, and makes every way of
// turning text into markup or code an error.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " +
	"trusted-types 'none'"

// Handler serves the page at the root.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		http.ServeFileFS(w, r, assets, path.Join("assets", r.URL.Path))
	})
}
