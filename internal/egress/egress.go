// Package egress holds what plugins and the gateway of commands have in common: which hosts and
// addresses may be reached, the user's proxy and certificates, and adding and masking a credential.
//
// The operator's HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE apply. A proxy resolves names
// itself, so behind one only an address that is spelt out can be checked; the server
// must still show a certificate for the name.
package egress

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/abi"
)

const (
	connectTimeout = 15 * time.Second
	idleTimeout    = 50 * time.Second // below the minute of common load balancers
	maxHeaderBytes = 64 << 10
	maxBundle      = 4 << 20
)

// A Pool keeps connections alive between calls. The zero value is ready, and is safe
// for concurrent use.
type Pool struct {
	mu         sync.Mutex
	transports map[connectionKey]*http.Transport
}

// A connectionKey holds the policy that a connection was admitted under, so that it is not
// reused after a change of policy.
type connectionKey struct {
	Destination
	proxy string
	roots [sha256.Size]byte
}

// Transport returns the way to a destination. It follows no redirect. caFile, if any,
// holds the only certificates to trust.
func (p *Pool) Transport(to Destination, port, caFile string, getenv func(string) string) (http.RoundTripper, error) {
	if err := to.check(); err != nil {
		return nil, err
	}
	proxy, err := OutboundFrom(getenv).Proxy(to.Scheme, net.JoinHostPort(to.Host, port))
	if err != nil {
		return nil, err
	}
	var bundle []byte
	if caFile = cmp.Or(caFile, getenv("SSL_CERT_FILE")); caFile != "" && to.Scheme == "https" {
		if bundle, err = readBundle(caFile); err != nil {
			return nil, err
		}
	}
	key := connectionKey{Destination: to, roots: sha256.Sum256(bundle)}
	if proxy != nil {
		key.proxy = proxy.String()
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if transport, ok := p.transports[key]; ok {
		return transport, nil
	}
	transport := newTransport(to, proxy)
	if bundle != nil {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, errBundle(caFile)
		}
	}
	if p.transports == nil {
		p.transports = map[connectionKey]*http.Transport{}
	}
	p.transports[key] = transport
	return transport, nil
}

// Close ends the idle connections.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, transport := range p.transports {
		transport.CloseIdleConnections()
	}
	p.transports = nil
}

func newTransport(to Destination, proxy *url.URL) *http.Transport {
	dialer := &net.Dialer{Timeout: connectTimeout}
	if proxy == nil {
		dialer.Control = func(_, address string, _ syscall.RawConn) error {
			dialled, err := netip.ParseAddrPort(address)
			if err != nil {
				return err
			}
			return to.admit(dialled.Addr())
		}
	}
	return &http.Transport{
		Proxy:                  http.ProxyURL(proxy),
		DialContext:            dialer.DialContext,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    connectTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    8,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

func readBundle(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, errBundle(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errBundle(path)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBundle))
}

func errBundle(path string) error {
	return abi.Errorf(abi.NotConfigured, "no certificate can be read from %.200s", path).
		WithHint("give the absolute path of a PEM file")
}
