package ssh

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A pool shares connections among commands. A server allows only so many sessions on
// one, ten by default, so there is a further connection for each ten at a time.
type pool struct {
	mu      sync.Mutex
	conns   []*connection
	dialing *attempt
	retired int // how many connections ever were
}

// An attempt is a dial under way. Those who wait for it share its failure.
type attempt struct {
	route route
	done  chan struct{}
	err   error
}

// open returns a session, on which nothing has run yet. It is therefore safe to try one
// connection after another.
func (p *pool) open(ctx context.Context, r route, host backend.Host) (*session, error) {
	for ctx.Err() == nil {
		c, dialing := p.choose(r)
		switch {
		case c != nil:
			if s, err := p.openOn(ctx, c); err == nil {
				return s, nil
			}
		case dialing == nil:
			return p.dial(ctx, r, host)
		default:
			select {
			case <-dialing.done:
				if dialing.err != nil && reflect.DeepEqual(dialing.route, r) {
					return nil, dialing.err
				}
			case <-ctx.Done():
			}
		}
	}
	return nil, ctx.Err()
}

// choose returns a connection with room, or else a dial to wait for. If it returns
// neither, the caller must dial.
func (p *pool) choose(r route) (*connection, *attempt) {
	usable := func(c *connection) bool { return !c.full && !c.retired && reflect.DeepEqual(c.route, r) }
	p.closeIf(func(c *connection) bool { return c.sessions == 0 && !usable(c) })
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		if usable(c) {
			c.sessions++
			return c, nil
		}
	}
	if p.dialing != nil {
		return nil, p.dialing
	}
	p.dialing = &attempt{route: r, done: make(chan struct{})}
	return nil, nil
}

func (p *pool) dial(ctx context.Context, r route, host backend.Host) (s *session, err error) {
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s != nil {
			p.conns = append(p.conns, s.conn)
		}
		if ctx.Err() == nil { // one caller's interruption is not the others'
			p.dialing.err = err
		}
		close(p.dialing.done)
		p.dialing = nil
	}()
	c, err := dialer{host: host}.dial(ctx, r)
	if err != nil {
		return nil, err
	}
	c.sessions = 1
	if s, err = p.openOn(ctx, c); err != nil {
		c.close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, abi.Errorf(abi.Unreachable, "%s opened no session: %w", r, backenderr.Cause(err)).
			WithHint("check MaxSessions in the server's sshd_config")
	}
	return s, nil
}

// openOn opens the session that has been counted on a connection. One that refuses, fails
// or is slow gets no more until another of its sessions has ended.
func (p *pool) openOn(ctx context.Context, c *connection) (*session, error) {
	waiting, cancel := context.WithTimeout(ctx, c.route[len(c.route)-1].connectTimeout)
	defer cancel()
	s := &session{conn: c}
	opened := make(chan error)
	go func() {
		var err error
		s.channel, s.requests, err = c.client.OpenChannel("session", nil)
		select {
		case opened <- err:
		case <-waiting.Done():
			if err == nil {
				s.channel.Close()
			}
		}
	}()
	var err error
	select {
	case err = <-opened:
	case <-waiting.Done():
		err = errors.New("it did not answer")
	}
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.sessions--
		c.full = c.full || ctx.Err() == nil
		return nil, err
	}
	s.release = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.sessions--
		c.full = false
	}
	return s, nil
}

// retireOutdated retires the connections that might not be made again today. It returns how many
// there have been so far.
func (p *pool) retireOutdated() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		if !c.retired && slices.ContainsFunc(c.keyFiles, statefile.Stamp.Changed) {
			c.retired = true
			p.retired++
		}
	}
	return p.retired
}

func (p *pool) closeIf(unwanted func(*connection) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *connection) bool {
		if !unwanted(c) {
			return false
		}
		c.close()
		return true
	})
}
