package agents

import (
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/hermbox/hermbox/internal/egress"
)

// An Endpoint is where a model is served.
type Endpoint struct {
	// Rule allows its host and port.
	Rule egress.Rule
	// Plain is true if it is served without TLS.
	Plain bool
}

// ParseEndpoint takes a model's URL. The error is a clause, which quotes no secret.
func ParseEndpoint(address string) (Endpoint, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return Endpoint{}, errors.New("is not a URL that starts with https:// or http://")
	case u.User != nil:
		return Endpoint{}, errors.New("holds a user or a password, which the agent could read")
	}
	port := u.Port()
	if port == "" {
		port = map[string]string{"https": "443", "http": "80"}[u.Scheme]
	}
	rule, err := egress.ParseRule(net.JoinHostPort(u.Hostname(), port))
	if err != nil {
		return Endpoint{}, fmt.Errorf("has a host that cannot be allowed: %w", err)
	}
	return Endpoint{Rule: rule, Plain: u.Scheme == "http"}, nil
}
