package testnet

import (
	"io"
	"log"
	"net/http"
	"testing"
)

// ServeWeb serves HTTP on port 80, and HTTPS with HTTP/2 on 443, until the test ends. A
// [http.ServeMux] can tell the names apart.
func (n *Network) ServeWeb(t testing.TB, handler http.Handler) {
	t.Helper()
	quiet := log.New(io.Discard, "", 0) // tests make handshakes fail
	plain := &http.Server{Handler: handler, ErrorLog: quiet}
	secure := &http.Server{Handler: handler, ErrorLog: quiet, TLSConfig: n.ServerConfig()}
	go plain.Serve(n.Listen(t, 80))              //nolint:errcheck // it ends when it is closed
	go secure.ServeTLS(n.Listen(t, 443), "", "") //nolint:errcheck // as above
	t.Cleanup(func() {
		plain.Close()
		secure.Close()
	})
}
