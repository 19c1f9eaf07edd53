package agents

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/hermbox/hermbox/internal/egress"
)

// An Endpoint is where a model is served.
type Endpoint struct {
	// Rule allows its host and port.
	Rule egress.Rule
	// Plain is true if it is served without TLS.
	Plain bool
}

// Endpoint returns where the model is for an agent that has these variables.
func (m Model) Endpoint(env map[string]string) (Endpoint, error) {
	if env[m.URLVariable] == "" {
		return parseEndpoint(m.URL)
	}
	endpoint, err := parseEndpoint(strings.TrimSpace(env[m.URLVariable]))
	if err != nil {
		return Endpoint{}, fmt.Errorf("%s %w", m.URLVariable, err)
	}
	return endpoint, nil
}

// parseEndpoint's error is a clause, which quotes no secret.
func parseEndpoint(address string) (Endpoint, error) {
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
