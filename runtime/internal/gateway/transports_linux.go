package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
)

// transports keep the connections that requests are forwarded on. They follow no redirect, and send
// nothing over TLS until the host's certificate is verified.
type transports struct {
	server *server
	policy *policy
	// proxied is for plain HTTP through the user's proxy.
	http1, http2, proxied *http.Transport
	sessions              tls.ClientSessionCache
	// dialled, if any, is used before a new connection is made. It is to the only host that is asked for.
	dialled atomic.Pointer[upstream]
}

func (s *server) newTransports(p *policy, dialled *upstream) *transports {
	t := &transports{
		server: s, policy: p, sessions: tls.NewLRUClientSessionCache(0),
		http1: newTransport(), http2: newTransport(), proxied: newTransport(),
	}
	t.dialled.Store(dialled)
	t.http1.DialContext = func(ctx context.Context, _, hostPort string) (net.Conn, error) {
		return t.dial(ctx, hostPort, nil)
	}
	t.http1.DialTLSContext = func(ctx context.Context, _, hostPort string) (net.Conn, error) {
		return t.dialTLS(ctx, hostPort, "http/1.1")
	}
	t.http2.DialTLSContext = func(ctx context.Context, _, hostPort string) (net.Conn, error) {
		return t.dialTLS(ctx, hostPort, "h2", "http/1.1")
	}
	t.http2.ForceAttemptHTTP2 = true
	t.proxied.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	t.proxied.Proxy = func(r *http.Request) (*url.URL, error) {
		proxy, err := p.outbound.Proxy("http", r.URL.Host)
		if proxy == nil && err == nil {
			err = errors.New("the proxy has changed") // and this transport checks no address
		}
		return proxy, err
	}
	return t
}

func (t *transports) dial(ctx context.Context, hostPort string, proxy *url.URL) (net.Conn, error) {
	if conn := t.dialled.Swap(nil); conn != nil {
		return conn, nil
	}
	host, port, err := egress.ParseHost(hostPort)
	if err != nil {
		return nil, err
	}
	conn, err := t.server.dial(ctx, target{host, port}, proxy)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (t *transports) dialTLS(ctx context.Context, hostPort string, protocols ...string) (net.Conn, error) {
	roots, err := t.policy.roots()
	if err != nil {
		return nil, err
	}
	proxy, err := t.policy.outbound.Proxy("https", hostPort)
	if err != nil {
		return nil, err
	}
	conn, err := t.dial(ctx, hostPort, proxy)
	if err != nil {
		return nil, err
	}
	secured := tls.Client(&readAhead{Conn: conn}, &tls.Config{
		ServerName: canonical(hostPort), RootCAs: roots, MinVersion: tls.VersionTLS12,
		NextProtos: protocols, ClientSessionCache: t.sessions,
	})
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		secured.NetConn().Close()
		return nil, err
	}
	return secured, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		DisableCompression:     true,
		IdleConnTimeout:        50 * time.Second, // below the minute of common load balancers
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// close ends the idle connections, and the others when their requests have ended.
func (t *transports) close() {
	for _, transport := range []*http.Transport{t.http1, t.http2, t.proxied} {
		transport.CloseIdleConnections()
	}
	if conn := t.dialled.Swap(nil); conn != nil {
		conn.Close()
	}
}
