// Package httpapi serves a runtime over HTTP, to the operator's own programs on this
// machine. It decides who may call; what a call may do is the runtime's to decide.
package httpapi

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/cmd/hermbox/internal/dashboard"
	"github.com/hermbox/hermbox/runtime"
)

// A Server answers for one runtime, which its caller closes.
type Server struct {
	runtime *runtime.Runtime
	token   string
	log     *log.Logger
	// stallTimeout is how long a client may leave a request unsent, or a response unread.
	stallTimeout time.Duration
	// grace is how long calls may go on after the server is told to stop.
	grace time.Duration
	// stopping is done once the server is told to stop, which ends the calls that only wait.
	stopping context.Context
}

// New returns a server with a new random token.
func New(rt *runtime.Runtime, errorLog *log.Logger) *Server {
	return &Server{
		runtime: rt, token: rand.Text(), log: errorLog, stallTimeout: 30 * time.Second, grace: 5 * time.Second,
		stopping: context.Background(),
	}
}

// Token returns what every call must present.
func (s *Server) Token() string { return s.token }

// Serve answers requests until ctx is done. Calls under way then have a few seconds to
// end; after that they are interrupted, and their clients told so.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	calls, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()
	s.stopping = ctx
	server := &http.Server{
		Handler:           s.handler(),
		BaseContext:       func(net.Listener) context.Context { return calls },
		ErrorLog:          s.log,
		ReadHeaderTimeout: s.stallTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(deadlineListener{listener, s.stallTimeout}) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	defer time.AfterFunc(s.grace, interrupt).Stop()
	const timeToKill = 5 * time.Second
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.grace+timeToKill)
	defer cancel()
	_ = server.Shutdown(last) // those who are left are not reading, and Close drops them
	return nil
}

// whileServing returns a context for a call that waits for news, and is not to hold up a server that stops.
func (s *Server) whileServing(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	forget := context.AfterFunc(s.stopping, cancel)
	return ctx, func() {
		forget()
		cancel()
	}
}

func (s *Server) handler() http.Handler {
	api := http.NewServeMux()
	for _, route := range s.routes() {
		api.Handle(route.pattern, route)
	}
	api.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		err := abi.Errorf(abi.Invalid, "there is no call %s %q", r.Method, r.URL.Path).
			WithHint("/openapi.json lists them")
		fail(w, withStatus(http.StatusNotFound, err))
	})
	// These are the same for everybody, so they need no token.
	public := http.NewServeMux()
	public.Handle("GET /", dashboard.Handler())
	public.HandleFunc("GET /openapi.json", serveOpenAPI)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
		r = withBodyDeadline(w, r, s.stallTimeout)

		next, err := public, checkOrigin(r)
		if err == nil && strings.HasPrefix(r.URL.Path, "/v1/") {
			next, err = api, s.checkToken(w, r)
		}
		if err != nil {
			w.Header().Set("Connection", "close")
			fail(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// checkOrigin turns away web pages: those of another site, and those whose own name has
// been pointed at this machine. Any port will do, since a tunnel may change it.
func checkOrigin(r *http.Request) error {
	if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return abi.Errorf(abi.Denied, "the host %q is not this machine", r.Host).
			WithHint("use localhost or a loopback address")
	}
	for _, origin := range r.Header.Values("Origin") {
		if origin != "http://"+r.Host {
			return abi.Errorf(abi.Denied, "pages from %q may not call hermbox", origin).
				WithHint("call it from a program, or use the dashboard")
		}
	}
	return nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

func (s *Server) checkToken(w http.ResponseWriter, r *http.Request) error {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) == 1 {
		return nil
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	return withStatus(http.StatusUnauthorized, abi.Errorf(abi.Denied, "the token is missing or wrong").
		WithHint("`hermbox serve` prints a new one each time that it starts"))
}
