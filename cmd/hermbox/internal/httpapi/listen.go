package httpapi

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// ListenLoopback listens on a host and port, and refuses a host that other machines could reach.
func ListenLoopback(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || !isLoopback(host) {
		return nil, abi.Errorf(abi.Invalid, "%q is not a loopback address and a port", address).
			WithHint("use the likes of 127.0.0.1:8700, and an SSH tunnel from another machine")
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // whatever a resolver would say
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, abi.Errorf(abi.Invalid, "%w", err).WithHint("choose another port, or 0 for any")
	}
	return listener, nil
}

// ListenUnix listens on a socket that only the user may open. It replaces nothing but a
// socket whose server has gone.
func ListenUnix(path string) (net.Listener, error) {
	path, err := filepath.Abs(path) // a leading @ would mean a socket with no permissions
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return nil, err
	}
	if isAbandoned(path) {
		os.Remove(path)
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, abi.Errorf(abi.Invalid, "%w", err).
			WithHint("choose a path that is not in use, of at most 100 bytes")
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func isAbandoned(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// A deadlineListener drops clients that stop reading, which ends their calls. The
// timeouts of [http.Server] would also drop those whose commands are merely slow.
type deadlineListener struct {
	net.Listener
	stallTimeout time.Duration
}

func (l deadlineListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return deadlineConn{conn.(halfCloser), l.stallTimeout}, nil
}

// The server half-closes, so that a refusal reaches a client that is still sending.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

type deadlineConn struct {
	halfCloser
	stallTimeout time.Duration
}

func (c deadlineConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.stallTimeout)); err != nil {
		return 0, err
	}
	return c.halfCloser.Write(p)
}

// A deadlineBody fails when its client stops sending.
type deadlineBody struct {
	io.ReadCloser
	extend func()
	ended  bool
}

func withBodyDeadline(w http.ResponseWriter, r *http.Request, stallTimeout time.Duration) *http.Request {
	if r.ContentLength == 0 {
		return r
	}
	control := http.NewResponseController(w)
	extend := func() {
		_ = control.SetReadDeadline(time.Now().Add(stallTimeout)) // if it fails, so does the read
	}
	extend() // for a body that only the server will drain
	r = r.WithContext(r.Context())
	r.Body = &deadlineBody{ReadCloser: r.Body, extend: extend}
	return r
}

func (b *deadlineBody) Read(p []byte) (int, error) {
	// At the end the server clears the deadline and reads on, to notice a client that leaves.
	if !b.ended {
		b.extend()
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || err != nil
	return n, err
}
