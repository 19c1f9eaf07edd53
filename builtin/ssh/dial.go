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
	"github.com/hermbox/hermbox/runtime/backend"
)

type dialer struct {
	host backend.Host
	// leaveNoRecord keeps a new host out of known_hosts.
	leaveNoRecord bool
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
	go c.watch()
	return c, nil
}

// extend takes a connection one hop further.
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
		why := cmp.Or(context.Cause(ctx), err).Error()
		if proxy, ok := c.wire.(*proxyConn); ok {
			why += proxy.lastWords()
		}
		return abi.Errorf(abi.Unreachable, "cannot connect to %s: %s", h, why).WithHint("check that `ssh %s` works, and the terminal.ssh_* settings", h.alias)
	}
	stream, err := d.reach(ctx, c, h)
	if err != nil {
		return unreachable(err)
	}

	stop := context.AfterFunc(ctx, c.close)
	heard := make(chan struct{}, 1)
	conn, channels, requests, err := ssh.NewClientConn(heardConn{stream, heard}, h.address(), &ssh.ClientConfig{
		User:              h.user,
		HostKeyCallback:   check.verify,
		HostKeyAlgorithms: check.algorithms(),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys.signers...)},
	})
	switch refusal, refused := errors.AsType[*abi.Error](err); {
	case !stop():
		return unreachable(ctx.Err())
	case refused:
		return refusal
	case err != nil && (strings.Contains(err.Error(), "Too many authentication failures") || strings.Contains(err.Error(), "unable to authenticate")):
		why := append([]string{fmt.Sprintf("%s accepted no key, of %d", h, len(keys.signers))}, keys.skipped...)
		return abi.Errorf(abi.Denied, "%s", strings.Join(why, "; ")).
			WithHint("check terminal.ssh_user, and set terminal.ssh_key or add the key to ssh-agent; passwords are not supported")
	case err != nil:
		return unreachable(err)
	}
	c.client, c.heard = ssh.NewClient(conn, channels, requests), heard
	if d.leaveNoRecord {
		return nil
	}
	news, err := check.record()
	if news != "" {
		d.host.Progress(news)
	}
	return err
}

// reach returns a stream to a hop's server.
func (d dialer) reach(ctx context.Context, c *connection, h hop) (net.Conn, error) {
	if c.client != nil {
		return c.client.DialContext(ctx, "tcp", h.address())
	}
	if h.proxyCommand != "" {
		proxy, err := startProxy(h.proxyCommand, h.proxyEnv)
		if err != nil {
			return nil, err
		}
		c.wire = proxy
		return proxy, nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", h.address())
	if err != nil {
		return nil, err
	}
	c.wire = acknowledgeAtOnce(conn.(*net.TCPConn))
	return c.wire, nil
}
