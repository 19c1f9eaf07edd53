// Package loopback connects to servers in another network namespace. A socket belongs to the
// namespace that it was made in, so a process inside makes one and hands it over. The process
// outside connects it, and no relay runs inside.
package loopback

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/runtime/backend"
)

// NewSocket makes a TCP socket for [Connect].
func NewSocket(ipv6 bool) (int, error) {
	family := unix.AF_INET
	if ipv6 {
		family = unix.AF_INET6
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return fd, os.NewSyscallError("socket", err)
}

// Connect takes over a socket from [NewSocket], and connects it.
func Connect(ctx context.Context, fd int, to netip.AddrPort) (backend.Stream, error) {
	socket := os.NewFile(uintptr(fd), "socket")
	defer socket.Close()
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
	if to.Addr().Is4() {
		address = &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.SetWriteDeadline(time.Now()) }) // it may be closed
	defer stop()
	// Calling connect again gives the outcome of the first call.
	waitErr := raw.Write(func(fd uintptr) (done bool) {
		err = unix.Connect(int(fd), address)
		return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY)
	})
	switch {
	case waitErr != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, unix.ECONNREFUSED):
		return nil, backend.ErrNothingListens
	case err != nil:
		return nil, os.NewSyscallError("connect", err)
	}
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	// A socket that is given the very port that it asks for connects to itself.
	if conn.LocalAddr().String() == to.String() {
		conn.Close()
		return nil, backend.ErrNothingListens
	}
	return conn.(*net.TCPConn), nil
}
