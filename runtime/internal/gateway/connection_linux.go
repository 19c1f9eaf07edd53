package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
)

// firstBytesTimeout is how long a client may take to show that its connection is one for the user's proxy.
const firstBytesTimeout = 250 * time.Millisecond

// A protocol is what a connection's first bytes show.
type protocol int

const (
	silent protocol = iota // the client has sent nothing yet
	other
	plainHTTP
	overTLS
)

// A connection is one from the sandbox.
type connection struct {
	server *server
	client *net.TCPConn
	to     target
	// dialled is a connection to the target that was made before the client spoke, or nil.
	dialled *upstream
}

func (s *server) serveConnection(client *net.TCPConn, to target) {
	defer client.Close()
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	default:
		s.reporter.refuse(to, fmt.Sprintf("the sandbox has %d connections open already", maxConnections), "")
		reset(client)
		return
	}
	c := &connection{server: s, client: client, to: to}
	err := c.serve()
	if c.dialled != nil {
		c.dialled.Close()
	}
	if err != nil {
		if !errors.Is(err, errReported) {
			s.reportFailure(c.to, err)
		}
		reset(client)
	}
}

// errReported ends a connection of which nothing more is to be said.
var errReported = errors.New("the connection is refused")

func (c *connection) serve() error {
	s := c.server
	if s.reportUnlisted(c.to.host, c.to.port) {
		return errReported
	}
	defer c.track()()
	spoken, err := c.awaitProtocol()
	if err != nil {
		return err
	}
	if spoken == overTLS {
		return c.serveTLS()
	}
	c.logAllowed(spoken == plainHTTP && s.policy.Load().plainCredentialsFor(c.to) != nil)
	if spoken == plainHTTP {
		c.serveHTTP(c.client, nil)
		return nil
	}
	if spoken == other && c.dialled == nil {
		if c.dialled, err = s.dial(context.Background(), c.to, nil); err != nil {
			return err
		}
	}
	if c.dialled != nil { // or else the client has left without a word
		relay(c.client, c.dialled.Conn)
	}
	return nil
}

// track has the connection cut when its host is withdrawn, or its credentials change.
func (c *connection) track() (forget func()) {
	to := c.to
	credentials := c.server.policy.Load().credentialsFor(to)
	return c.server.track(c.client, func(p *policy) bool {
		return p.judge(to).Allowed && slices.Equal(p.credentialsFor(to), credentials)
	})
}

func (c *connection) logAllowed(withCredentials bool) {
	verdict := c.server.policy.Load().judge(c.to)
	if !withCredentials {
		verdict.Credentials = nil
	}
	c.server.reporter.allow(c.to, verdict)
}

// awaitProtocol waits for the client's first bytes. Away from the web's ports the server may be the one to
// speak first, so it is dialled meanwhile.
func (c *connection) awaitProtocol() (protocol, error) {
	defer c.client.SetReadDeadline(time.Time{}) //nolint:errcheck // on a closed connection the next read fails
	var wait time.Duration
	isWeb := c.to.port == 80 || c.to.port == 443
	if isWeb {
		wait = greetingTimeout
	} else if c.server.policy.Load().mayUseProxy(c.to) {
		wait = firstBytesTimeout
	}
	_ = c.client.SetReadDeadline(time.Now().Add(wait))
	if spoken := recognise(peek(c.client), c.to.port); spoken != silent || isWeb {
		return spoken, nil
	}

	dialled, err := c.server.dial(context.Background(), c.to, nil)
	if err != nil {
		return silent, err
	}
	c.dialled = dialled
	_ = c.client.SetReadDeadline(time.Time{})
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		peek(dialled.Conn.(*net.TCPConn))
		_ = c.client.SetReadDeadline(time.Now())
	}()
	first := peek(c.client)
	_ = dialled.SetReadDeadline(time.Now())
	<-watched
	_ = dialled.SetReadDeadline(time.Time{})
	return recognise(first, c.to.port), nil
}

// recognise is strict on the web's ports, where many hosts share an address: there, what a web server
// could take for TLS or HTTP is taken for that.
func recognise(first []byte, port int) protocol {
	const firstRecordType, handshake, lastRecordType, clientHello = 20, 22, 24, 1
	line, _, _ := bytes.Cut(first, []byte("\n"))
	method, rest, _ := bytes.Cut(line, []byte(" "))
	isMethod := len(method) > 0 && len(bytes.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")) == 0
	switch {
	case len(first) == 0:
		return silent
	case port == 443 && first[0] >= firstRecordType && first[0] <= lastRecordType:
		return overTLS
	case first[0] == handshake && (len(first) < 2 || first[1] == 3) && (len(first) < 6 || first[5] == clientHello):
		return overTLS
	case port == 80, isMethod && bytes.Contains(rest, []byte(" HTTP/1.")):
		return plainHTTP
	}
	return other
}

func (c *connection) serveTLS() error {
	s := c.server
	_ = c.client.SetReadDeadline(time.Now().Add(greetingTimeout)) // on a closed connection the read fails too
	serverName, hello, err := readHello(c.client)
	if err != nil {
		s.reporter.refuse(c.to, "the connection did not begin with a TLS greeting that could be read", "")
		return errReported
	}
	_ = c.client.SetReadDeadline(time.Time{})

	// The sandbox has a listed address under any name that /etc/hosts gives it.
	named := target{canonical(serverName), c.to.port}
	if c.isToAddress() && s.policy.Load().credentialsFor(named) != nil {
		c.to = named
		if c.dialled != nil {
			c.dialled.Close()
			c.dialled = nil
		}
		defer c.track()()
	}
	p := s.policy.Load()
	isOpened := p.credentialsFor(c.to) != nil
	if serverName != "" && !c.mayName(serverName, isOpened) {
		return errReported
	}
	c.logAllowed(isOpened)
	if isOpened {
		host, err := p.open(c.to)
		if err != nil {
			return err
		}
		c.serveHTTP(&replayed{c.client, hello}, host)
		return nil
	}

	if c.dialled == nil {
		if c.dialled, err = s.dialTLS(context.Background(), c.to); err != nil {
			return err
		}
	}
	if _, err := c.dialled.Write(hello); err != nil {
		return err
	}
	relay(c.client, c.dialled.Conn)
	return nil
}

func (c *connection) isToAddress() bool {
	_, err := netip.ParseAddr(c.to.host)
	return err == nil
}

// mayName judges the host that a TLS greeting or a request names, and reports a refusal.
func (c *connection) mayName(text string, hasCredentials bool) bool {
	named := target{canonical(text), c.to.port}
	switch {
	case named == c.to:
		return true
	case named.host == egress.Localhost && (c.to.host == "127.0.0.1" || c.to.host == "::1"):
		return true // that name is not looked up, so the connection is to its address
	case !hasCredentials && (c.isToAddress() || c.server.policy.Load().judge(named).Allowed):
		return true
	}
	if named.host == "" {
		named.host = "a malformed name"
	}
	c.server.reporter.refuse(c.to, "the connection was used to ask for another host, "+named.host, "")
	return false
}

// canonical returns the host in a server name or a Host header, or nothing if that is malformed.
func canonical(text string) string {
	host, _, _ := egress.ParseHost(text)
	return host
}

// readHello returns the server name in a TLS greeting, and all the bytes that it read.
func readHello(client net.Conn) (serverName string, read []byte, _ error) {
	var record bytes.Buffer
	errRead := errors.New("the greeting is read")
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		serverName = hello.ServerName
		return nil, errRead
	}}
	err := tls.Server(readOnly{client, io.TeeReader(client, &record)}, config).Handshake()
	if !errors.Is(err, errRead) {
		return "", nil, err
	}
	return serverName, record.Bytes(), nil
}

// readOnly keeps package tls from answering.
type readOnly struct {
	net.Conn
	from io.Reader
}

func (r readOnly) Read(p []byte) (int, error) { return r.from.Read(p) }
func (readOnly) Write(p []byte) (int, error)  { return len(p), nil }

// replayed gives again what was read from a connection.
type replayed struct {
	net.Conn
	read []byte
}

func (r *replayed) Read(p []byte) (int, error) {
	if len(r.read) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.read)
	r.read = r.read[n:]
	return n, nil
}
