package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
	"github.com/hermbox/hermbox/runtime/backend"
)

type dialer struct {
	host backend.Host
	// readOnly keeps a new host out of known_hosts.
	readOnly bool
}

// dial signs in to each machine of a route in turn.
func (d dialer) dial(ctx context.Context, r route) (*connection, error) {
	c := &connection{route: r, ended: make(chan struct{})}
	for _, h := range r {
		if err := d.extend(ctx, c, h); err != nil {
			c.close()
			return nil, cmp.Or(ctx.Err(), err)
		}
	}
	c.keyFiles = r.keyFiles() // not sooner, since a new host has just been recorded
	go c.watch()
	return c, nil
}

// extend signs in to the next hop, through the connection so far.
func (d dialer) extend(ctx context.Context, c *connection, h hop) error {
	ctx, cancel := context.WithTimeoutCause(ctx, h.connectTimeout, fmt.Errorf("no answer within %v", h.connectTimeout))
	defer cancel()
	check, err := newHostCheck(h)
	if err != nil {
		return err
	}
	keys, err := findKeys(ctx, h, d.host.Getenv(passphraseVariable))
	if err != nil {
		return err
	}
	unreachable := func(err error) error {
		cause, printed := cmp.Or(context.Cause(ctx), err), ""
		if proxy, ok := c.transport.(*proxyConn); ok {
			printed = proxy.stopAndReport()
		}
		return abi.Errorf(abi.Unreachable, "cannot connect to %s: %w%s", h, backenderr.Cause(cause), printed).
			WithHint("check that `ssh %s` works, and the terminal.ssh_* settings", h.alias)
	}
	stream, err := d.openStream(ctx, c, h)
	if err != nil {
		return unreachable(err)
	}

	stop := context.AfterFunc(ctx, c.close)
	activity := make(chan struct{}, 1)
	conn, channels, requests, err := ssh.NewClientConn(activityConn{stream, activity}, h.address(), &ssh.ClientConfig{
		User:              h.user,
		HostKeyCallback:   check.verify,
		HostKeyAlgorithms: check.algorithms(),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys.signers...)},
	})
	interrupted := !stop()
	err = classifyHandshake(err)
	switch refusal, refused := errors.AsType[*abi.Error](err); {
	case interrupted:
		return unreachable(ctx.Err())
	case refused:
		return refusal
	case errors.Is(err, errNoKeyAccepted):
		why := append([]string{fmt.Sprintf("%s accepted no key, of %d", h, len(keys.signers))}, keys.skipped...)
		return abi.Errorf(abi.Denied, "%s", strings.Join(why, "; ")).
			WithHint("check terminal.ssh_user, and set terminal.ssh_key or add the key to ssh-agent; " +
				"passwords are not supported")
	case err != nil:
		return unreachable(err)
	}
	c.client, c.activity = ssh.NewClient(conn, channels, requests), activity
	if d.readOnly {
		return nil
	}
	notice, err := check.record()
	if notice != "" {
		d.host.Progress(notice)
	}
	return err
}

var errNoKeyAccepted = errors.New("the server accepted no key")

// classifyHandshake adds errNoKeyAccepted where it applies, since package ssh reports that only as text.
func classifyHandshake(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if strings.Contains(text, "Too many authentication failures") || strings.Contains(text, "unable to authenticate") {
		return fmt.Errorf("%w: %w", errNoKeyAccepted, err)
	}
	return err
}

// openStream returns a stream to a hop's server.
func (d dialer) openStream(ctx context.Context, c *connection, h hop) (net.Conn, error) {
	if c.client != nil {
		return c.client.DialContext(ctx, "tcp", h.address())
	}
	if h.proxyCommand != "" {
		proxy, err := startProxy(h.proxyCommand, h.proxyEnv)
		if err != nil {
			return nil, err
		}
		c.transport = proxy
		return proxy, nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", h.address())
	if err != nil {
		return nil, err
	}
	c.transport = acknowledgeAtOnce(conn.(*net.TCPConn))
	return c.transport, nil
}
