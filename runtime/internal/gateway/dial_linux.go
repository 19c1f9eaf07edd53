package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
)

const (
	// resolvedFor is how long a name's addresses serve the connections that follow its lookup.
	resolvedFor   = 30 * time.Second
	unresolvedFor = time.Second
	// nextAddressAfter is how long an address is tried while there is another.
	nextAddressAfter = 2 * time.Second
)

// resolved is what a name led to, and what this machine's addresses were then.
type resolved struct {
	mu             sync.Mutex
	at             time.Time
	addresses, own []netip.Addr
	err            error
}

func (r *resolved) get(ctx context.Context, host string) (addresses, own []netip.Addr, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if age := time.Since(r.at); age > resolvedFor || r.err != nil && age > unresolvedFor {
		r.addresses, r.own, r.err = resolve(ctx, host)
		r.at = time.Now()
	}
	return r.addresses, r.own, r.err
}

func resolve(ctx context.Context, host string) (addresses, own []netip.Addr, _ error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, nil, err
	}
	assigned, err := net.InterfaceAddrs()
	if err != nil {
		return nil, nil, err
	}
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return addresses, own, nil
}

// A checkedAddress is one that a target led to, and a policy allowed.
type checkedAddress struct {
	to      target
	address netip.Addr
	own     []netip.Addr
}

func (c checkedAddress) admit(p *policy) error {
	return p.rules.Admit(c.to.host, c.to.port, c.address, c.own)
}

// addressesOf returns those of a target's addresses that may be dialled, or why there is none.
func (s *server) addressesOf(ctx context.Context, p *policy, to target) (allowed []checkedAddress, _ error) {
	cache := &resolved{}
	s.mu.Lock()
	if entry := s.names.byHost[to.host]; entry != nil {
		cache = &entry.resolved
	}
	s.mu.Unlock()
	addresses, own, err := cache.get(ctx, to.host)
	if to.host == "127.0.0.1" || to.host == "::1" {
		// A program that asks for localhost tries one, and cannot tell that the server has only the other.
		addresses = append(addresses[:len(addresses):len(addresses)], otherLoopback(to.host))
	}
	for _, address := range addresses {
		checked := checkedAddress{to, address.Unmap(), own}
		if refusal := checked.admit(p); refusal == nil {
			allowed = append(allowed, checked)
		} else if err == nil {
			err = refusal
		}
	}
	if allowed == nil {
		return nil, err
	}
	return allowed, nil
}

func otherLoopback(host string) netip.Addr {
	if host == "::1" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

// An upstream is a connection to a host, which is cut when the rules no longer allow it.
type upstream struct {
	net.Conn
	forget func()
}

func (u *upstream) Close() error {
	u.forget()
	return u.Conn.Close()
}

// dial connects to a target, through the proxy if there is one.
func (s *server) dial(ctx context.Context, to target, proxy *url.URL) (*upstream, error) {
	p := s.policy.Load()
	if verdict := p.judge(to); !verdict.Allowed {
		return nil, &egress.AddressError{Reason: verdict.Reason, Entry: entryFor(to.host, to.port)}
	}
	if proxy != nil {
		if err := s.checkForProxy(ctx, p, to); err != nil {
			return nil, err
		}
		conn, err := egress.DialThrough(ctx, proxy, to.String(), p.roots)
		if err != nil {
			return nil, err
		}
		return &upstream{conn, s.track(conn, func(p *policy) bool { return p.judge(to).Allowed })}, nil
	}

	allowed, firstErr := s.addressesOf(ctx, p, to)
	for i, checked := range allowed {
		dialer := net.Dialer{Timeout: connectTimeout}
		if i < len(allowed)-1 {
			dialer.Timeout = nextAddressAfter
		}
		conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(checked.address, uint16(to.port)).String())
		if err == nil {
			return &upstream{conn, s.track(conn, func(p *policy) bool { return checked.admit(p) == nil })}, nil
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	return nil, firstErr
}

// checkForProxy refuses a name under a wildcard that this machine can see to lead where it may not. A
// proxy may know names that this machine does not, so those pass.
func (s *server) checkForProxy(ctx context.Context, p *policy, to target) error {
	if !p.judge(to).Rule.IsWildcard() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := s.addressesOf(ctx, p, to); isRefusal(err) {
		return err
	}
	return nil
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*egress.AddressError](err)
	return is
}

// dialTLS connects to a target that the sandbox will speak TLS with.
func (s *server) dialTLS(ctx context.Context, to target) (*upstream, error) {
	proxy, err := s.policy.Load().outbound.Proxy("https", to.String())
	if err != nil {
		return nil, err
	}
	return s.dial(ctx, to, proxy)
}

// mayUseProxy reports whether the way to a target depends on what is spoken there.
func (p *policy) mayUseProxy(to target) bool {
	for _, scheme := range []string{"https", "http"} {
		if proxy, err := p.outbound.Proxy(scheme, to.String()); proxy != nil || err != nil {
			return true
		}
	}
	return false
}

// reset closes a connection so that neither end can take what it has had for the whole.
func reset(conn net.Conn) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it may be closed already
	}
	conn.Close()
}
