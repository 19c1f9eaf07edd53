package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
)

// transports keep the connections that requests are forwarded on. They follow no redirect, and send
// nothing over TLS until the host's certificate is verified.
type transports struct {
	// proxied is for plain HTTP through the user's proxy.
	http1, http2, proxied *http.Transport
	// dialled, if any, is used before a new connection is made. It is to the only host that is asked for.
	dialled atomic.Pointer[upstream]
}

func (s *server) newTransports(p *policy, dialled *upstream) *transports {
	t := &transports{http1: newTransport(), http2: newTransport(), proxied: newTransport()}
	t.dialled.Store(dialled)
	dial := func(ctx context.Context, hostPort string, overTLS bool) (*upstream, target, error) {
		host, port, err := egress.ParseHost(hostPort)
		to := target{host, port}
		if conn := t.dialled.Swap(nil); conn != nil || err != nil {
			return conn, to, err
		}
		var conn *upstream
		if overTLS {
			conn, err = s.dialTLS(ctx, to)
		} else {
			conn, err = s.dial(ctx, to, nil)
		}
		return conn, to, err
	}
	sessions := sync.OnceValue(func() tls.ClientSessionCache { return tls.NewLRUClientSessionCache(0) })
	dialTLS := func(protocols ...string) func(context.Context, string, string) (net.Conn, error) {
		return func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			roots, err := p.roots()
			if err != nil {
				return nil, err
			}
			conn, to, err := dial(ctx, hostPort, true)
			if err != nil {
				return nil, err
			}
			secured := tls.Client(&readAhead{Conn: conn}, &tls.Config{
				ServerName: to.host, RootCAs: roots, MinVersion: tls.VersionTLS12,
				NextProtos: protocols, ClientSessionCache: sessions(),
			})
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			if err := secured.HandshakeContext(ctx); err != nil {
				secured.NetConn().Close()
				return nil, err
			}
			return secured, nil
		}
	}
	t.http1.DialContext = func(ctx context.Context, _, hostPort string) (net.Conn, error) {
		conn, _, err := dial(ctx, hostPort, false)
		if err != nil {
			return nil, err
		}
		return conn, nil
	}
	t.http1.DialTLSContext = dialTLS("http/1.1")
	t.http2.DialTLSContext, t.http2.ForceAttemptHTTP2 = dialTLS("h2", "http/1.1"), true
	t.proxied.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	t.proxied.Proxy = func(r *http.Request) (*url.URL, error) {
		proxy, err := p.outbound.Proxy("http", r.URL.Host)
		if proxy == nil && err == nil {
			err = errReported // this transport checks no address
		}
		return proxy, err
	}
	return t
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
