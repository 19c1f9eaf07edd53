package ssh

import (
	"fmt"
	"sync"
	"time"

	"github.com/hermbox/hermbox/runtime/backend"
)

// routeLifetime bounds how long a Match exec's verdict is trusted, since no file shows its change.
const routeLifetime = time.Minute

// A routeCache keeps the last route, so that a command need not wait for ssh.
type routeCache struct {
	mu       sync.Mutex
	inputs   string
	resolver *resolver
	route    route
	err      error
	found    time.Time
}

// current returns the route as the settings and files now have it.
func (c *routeCache) current(sandbox backend.Sandbox) (route, error) {
	asked := time.Now()
	return c.get(sandbox, func() bool {
		if c.found.After(asked) {
			return true // it was looked up while this call waited
		}
		return c.err == nil && time.Since(c.found) < routeLifetime && !c.resolver.config.Files.Changed()
	})
}

// planned returns the route that Plan saw, so that a command runs where its sandbox is.
func (c *routeCache) planned(sandbox backend.Sandbox) (route, error) {
	return c.get(sandbox, func() bool { return c.err == nil })
}

func (c *routeCache) get(sandbox backend.Sandbox, usable func() bool) (route, error) {
	r, err := newResolver(sandbox)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resolver != nil && c.inputs == inputsOf(r, c.resolver.config.Files.Variables()) && usable() {
		return c.route, c.err
	}
	c.route, c.err = r.findRoute()
	c.resolver, c.inputs, c.found = r, inputsOf(r, r.config.Files.Variables()), time.Now()
	return c.route, c.err
}

// inputsOf returns all but the files that a route depends on.
func inputsOf(r *resolver, variables []string) string {
	return fmt.Sprintf("%q %d %q", []string{
		r.target.alias, r.target.user, r.target.key, r.config.File, r.home, r.getenv("SSH_AUTH_SOCK"),
	}, r.target.port, r.config.Env(variables...))
}

// expire has the next command ask ssh again. After a failed dial, a Match exec may choose
// another way or renew a certificate.
func (c *routeCache) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.found = time.Time{}
}
