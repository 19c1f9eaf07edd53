package ssh

import (
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hermbox/hermbox/internal/statefile"
)

// A connection is signed in at the end of a route.
type connection struct {
	route     route
	transport net.Conn // to the first hop; all the rest runs through it
	client    *ssh.Client
	activity  <-chan struct{} // signals data from the last hop
	ended     chan struct{}
	silent    atomic.Bool       // it was closed because keepalives went unanswered
	keyFiles  []statefile.Stamp // as they were once it had signed in

	// The pool's lock protects these.
	sessions int
	full     bool
	retired  bool // one of its keyFiles has changed, so it gets no more sessions
}

func (c *connection) close() {
	if c.transport != nil {
		c.transport.Close()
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
		case <-c.activity:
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

// A activityConn signals that data has arrived.
type activityConn struct {
	net.Conn
	activity chan<- struct{}
}

func (c activityConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		select {
		case c.activity <- struct{}{}:
		default:
		}
	}
	return n, err
}
