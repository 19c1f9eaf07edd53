package ssh

import (
	"cmp"
	"context"
	"errors"
	"net"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A connection is signed in at the end of a route.
type connection struct {
	route  route
	wire   net.Conn // to the first hop; all the rest runs through it
	client *ssh.Client
	ended  chan struct{}
	silent atomic.Bool // it ended for want of an answer to a keepalive

	// These are the pool's.
	sessions int
	full     bool
}

func (c *connection) close() {
	if c.wire != nil {
		c.wire.Close()
	}
}

// watch sends keepalives, and closes a connection whose server has gone or fallen silent.
func (c *connection) watch() {
	go func() {
		defer close(c.ended)
		_ = c.client.Wait() // its sessions report the loss
		c.close()
	}()
	target := c.route[len(c.route)-1]
	for target.aliveInterval > 0 {
		select {
		case <-c.ended:
			return
		case <-time.After(target.aliveInterval):
		}
		giveUp := time.AfterFunc(target.aliveInterval*time.Duration(target.aliveCount), func() {
			c.silent.Store(true)
			c.close()
		})
		_, _, _ = c.client.SendRequest("keepalive@openssh.com", true, nil) // any answer will do
		giveUp.Stop()
	}
}

// A pool shares connections among commands. A server allows only so many sessions on
// one, ten by default, so there is a further connection for each ten at a time.
type pool struct {
	mu      sync.Mutex
	conns   []*connection
	dialing chan struct{} // closed when the dial under way has ended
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
			case <-dialing:
			case <-ctx.Done():
			}
		}
	}
	return nil, ctx.Err()
}

// choose returns a connection with room, or else a dial to wait for. If it returns
// neither, the caller must dial.
func (p *pool) choose(r route) (*connection, <-chan struct{}) {
	p.closeIf(func(c *connection) bool { return c.sessions == 0 && (c.full || !reflect.DeepEqual(c.route, r)) })
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		if !c.full && reflect.DeepEqual(c.route, r) {
			c.sessions++
			return c, nil
		}
	}
	if p.dialing != nil {
		return nil, p.dialing
	}
	p.dialing = make(chan struct{})
	return nil, nil
}

func (p *pool) dial(ctx context.Context, r route, host backend.Host) (s *session, err error) {
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s != nil {
			p.conns = append(p.conns, s.conn)
		}
		close(p.dialing)
		p.dialing = nil
	}()
	c, err := dialer{host: host}.dial(ctx, r)
	if err != nil {
		return nil, err
	}
	c.sessions = 1
	if s, err = p.openOn(ctx, c); err != nil {
		c.close()
		return nil, cmp.Or(ctx.Err(), error(abi.Errorf(abi.Unreachable, "%s opened no session: %v", r, err).WithHint("check MaxSessions in the server's sshd_config")))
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
