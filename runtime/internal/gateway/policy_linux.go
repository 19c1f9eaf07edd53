package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/egress"
)

// A policy is the rules in force, and what has been worked out from them.
type policy struct {
	rules       egress.Rules
	credentials map[string]egress.Credential
	outbound    egress.Outbound
	rootsStamp  string

	roots      func() (*x509.CertPool, error)
	authority  func() (*authority, error)
	transports *transports

	mu     sync.Mutex
	opened map[target]*openedHost
}

// A target is a host, as [egress.ParseHost] gives it, and a port.
type target struct {
	host string
	port int
}

func (t target) String() string { return egress.JoinHost(t.host, t.port) }

// An openedHost is what it takes to stand between the sandbox and a host that has credentials.
type openedHost struct {
	credentials []egress.Credential
	masker      egress.Masker
	tls         *tls.Config
}

func (s *server) newPolicy(request Request) *policy {
	p := &policy{
		rules: request.Rules, credentials: request.Credentials,
		outbound: request.Outbound, rootsStamp: stampOf(request.Outbound.RootSources()),
		authority: sync.OnceValues(func() (*authority, error) { return newAuthority(request.AuthorityKey) }),
		opened:    map[target]*openedHost{},
	}
	p.roots = sync.OnceValues(request.Outbound.Roots)
	p.transports = s.newTransports(p, nil)
	return p
}

func (p *policy) isFor(request Request) bool {
	return reflect.DeepEqual(p.rules, request.Rules) && maps.Equal(p.credentials, request.Credentials) &&
		p.outbound == request.Outbound && p.rootsStamp == stampOf(request.Outbound.RootSources())
}

// judge leaves out the credentials that have no value.
func (p *policy) judge(to target) egress.Verdict {
	verdict := p.rules.Judge(to.host, to.port)
	names := verdict.Credentials
	verdict.Credentials = nil
	for _, name := range names {
		if _, isSet := p.credentials[name]; isSet {
			verdict.Credentials = append(verdict.Credentials, name)
		}
	}
	return verdict
}

func (p *policy) credentialsFor(to target) (credentials []egress.Credential) {
	for _, name := range p.judge(to).Credentials {
		credentials = append(credentials, p.credentials[name])
	}
	return credentials
}

// plainCredentialsFor returns those that are sent without TLS too.
func (p *policy) plainCredentialsFor(to target) (credentials []egress.Credential) {
	bound := p.judge(to).Credentials
	for _, binding := range p.rules.Credentials {
		matches := func(rule egress.Rule) bool { return rule.Matches(to.host, to.port) }
		if binding.Plain && slices.Contains(bound, binding.Variable) && slices.ContainsFunc(binding.Hosts, matches) {
			credentials = append(credentials, p.credentials[binding.Variable])
		}
	}
	return credentials
}

// maskerForPlainHTTP covers what a host may have kept from a request over TLS, and the password of the user's
// proxy, whose error pages may quote the request.
func (p *policy) maskerForPlainHTTP(to target) egress.Masker {
	credentials := p.credentialsFor(target{host: to.host})
	proxy, _ := p.outbound.Proxy("http", to.String()) // each request fails on the error
	if proxy != nil && proxy.User != nil {
		password, _ := proxy.User.Password()
		pair := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
		if value, err := egress.CheckCredential("HTTP_PROXY", strings.TrimRight(pair, "="), "commands"); err == nil {
			credentials = append(credentials, egress.Credential{Value: value, StandIn: strings.Repeat("x", len(value))})
		}
	}
	return egress.NewStandInMasker(credentials...)
}

func (p *policy) open(to target) (*openedHost, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if host := p.opened[to]; host != nil {
		return host, nil
	}
	a, err := p.authority()
	if err != nil {
		return nil, err
	}
	certificate, err := a.issue(to.host)
	if err != nil {
		return nil, err
	}
	host := &openedHost{credentials: p.credentialsFor(to), tls: &tls.Config{
		Certificates: []tls.Certificate{*certificate},
		MinVersion:   tls.VersionTLS12,
		// HTTP/2 costs more, so it is for clients that speak nothing else, as gRPC's do.
		NextProtos: []string{"http/1.1", "h2"},
		// Nothing records this connection for later, so it needs no post-quantum key.
		CurvePreferences:            []tls.CurveID{tls.X25519, tls.CurveP256},
		DynamicRecordSizingDisabled: true,
	}}
	host.masker = egress.NewStandInMasker(host.credentials...)
	if len(p.opened) >= maxNames {
		clear(p.opened)
	}
	p.opened[to] = host
	return host, nil
}
