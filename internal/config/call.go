package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// ErrPinned is wrapped by every refusal to depart from the managed policy.
var ErrPinned = errors.New("managed by your administrator")

// Call is one call's own choices. A zero field chooses nothing.
type Call struct {
	Backend string
	Timeout time.Duration
	Cwd     string
	// Agent names a description in package agents. It changes no key.
	Agent string
}

// With returns c with the call's choices, which beat every layer but the
// managed ones. Asking for another backend than the pinned one fails with
// [ErrPinned]; a timeout or directory that loses to a pin adds a warning.
func (c *Config) With(call Call) (*Config, error) {
	if call == (Call{}) {
		return c, nil
	}
	if call.Timeout < 0 {
		return nil, fmt.Errorf("the timeout must be positive, not %v", call.Timeout)
	}
	next := *c
	next.settings = maps.Clone(c.settings)
	next.warnings = slices.Clip(c.warnings)
	next.calls = append(slices.Clip(c.calls), call)

	if backend := strings.ToLower(strings.TrimSpace(call.Backend)); backend != "" {
		if s := c.settings[KeyBackend]; s.pinned() && s.value() != backend {
			return nil, fmt.Errorf("cannot use backend %q: %s is %w (%s) and pinned to %q; leave the backend out",
				backend, KeyBackend, ErrPinned, s.winner().source, c.String(KeyBackend))
		}
		next.choose(KeyBackend, backend)
	}
	if call.Timeout%time.Second != 0 {
		next.choose(KeyTimeout, call.Timeout.Seconds())
	} else if call.Timeout != 0 {
		next.choose(KeyTimeout, int(call.Timeout/time.Second))
	}
	if call.Cwd != "" {
		next.choose(KeyCwd, call.Cwd)
	}
	return &next, nil
}

// Standing returns c as it would be if neither an overlay nor the process's environment set a key.
func (c *Config) Standing(key string) *Config {
	s := *c.settings[key]
	s.offers = slices.DeleteFunc(slices.Clone(s.offers), func(o offer) bool {
		return o.source == fromOverlay || o.source == fromEnvironment
	})
	next := *c
	next.settings = maps.Clone(c.settings)
	next.settings[key] = &s
	return &next
}

// choose replaces a setting, which other Configs share, with a copy that has the call's offer.
func (c *Config) choose(name string, value any) {
	s := *c.settings[name]
	at := len(s.offers)
	for s.offers[at-1].managed() {
		at--
	}
	chosen := offer{origin: origin{layer: layerCall, source: fromCall}, value: value}
	s.offers = slices.Insert(slices.Clone(s.offers), at, chosen)
	c.settings[name] = &s
	c.warnOfLosses(&s)
}
