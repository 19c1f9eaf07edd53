package ssh

import (
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// A connection is signed in at the end of a route.
type connection struct {
	route  route
	wire   net.Conn // to the first hop; all the rest runs through it
	client *ssh.Client
	heard  <-chan struct{} // signals data from the last hop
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
// Any data is a sign of life, since on a busy link an answer waits behind the output.
func (c *connection) watch() {
	go func() {
		defer close(c.ended)
		_ = c.client.Wait() // its sessions report the loss
		c.close()
	}()
	target := c.route[len(c.route)-1]
	if target.aliveInterval == 0 {
		return
	}
	quiet := time.NewTimer(target.aliveInterval)
	defer quiet.Stop()
	for unanswered := 0; ; quiet.Reset(target.aliveInterval) {
		select {
		case <-c.ended:
			return
		case <-c.heard:
			unanswered = 0
		case <-quiet.C:
			if unanswered == target.aliveCount {
				c.silent.Store(true)
				c.close()
				return
			}
			unanswered++
			go c.client.SendRequest("keepalive@openssh.com", true, nil) //nolint:errcheck // the answer is data too
		}
	}
}

// A heardConn signals that data has arrived.
type heardConn struct {
	net.Conn
	heard chan<- struct{}
}

func (c heardConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		select {
		case c.heard <- struct{}{}:
		default:
		}
	}
	return n, err
}
