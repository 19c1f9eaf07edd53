package uplink

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A request is one of these words, or an address and port to listen at. It comes with a socket for the
// reply, so that a gateway which dies leaves no reply for the next. The reply is a descriptor, or an
// error's text.
const (
	askResolver = "resolver"
	askAttempts = "attempts"
)

const replyTimeout = 30 * time.Second

// Serve answers a gateway on a connection of the type "unixpacket", until that closes.
func (u *Uplink) Serve(conn *net.UnixConn) {
	defer conn.Close()
	for {
		request, replyTo, err := receive(conn)
		if err != nil || replyTo < 0 {
			return
		}
		fd, err := u.open(request)
		// A gateway that has gone needs no reply.
		if err != nil {
			_ = unix.Sendmsg(replyTo, []byte(err.Error()), nil, nil, unix.MSG_NOSIGNAL)
		} else {
			_ = unix.Sendmsg(replyTo, []byte(request), unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL)
			unix.Close(fd)
		}
		unix.Close(replyTo)
	}
}

func (u *Uplink) open(request string) (int, error) {
	switch request {
	case askResolver:
		return unix.FcntlInt(uintptr(u.resolver), unix.F_DUPFD_CLOEXEC, 0)
	case askAttempts:
		return unix.FcntlInt(uintptr(u.attempts), unix.F_DUPFD_CLOEXEC, 0)
	}
	at, err := netip.ParseAddrPort(request)
	if err != nil {
		return 0, err
	}
	return u.listen(at)
}

// receive returns a message and its descriptor, which is negative if there is none.
func receive(conn *net.UnixConn) (text string, fd int, _ error) {
	data, attached := make([]byte, 256), make([]byte, unix.CmsgLen(4))
	n, attachedSize, _, _, err := conn.ReadMsgUnix(data, attached)
	if err != nil {
		return "", -1, err
	}
	fd = -1
	if controls, _ := unix.ParseSocketControlMessage(attached[:attachedSize]); len(controls) == 1 {
		if files, _ := unix.ParseUnixRights(&controls[0]); len(files) == 1 {
			fd = files[0]
		}
	}
	return string(data[:n]), fd, nil
}

// Pair returns a connection for [Uplink.Serve] or [StandBy], and its other end as a descriptor.
func Pair() (*net.UnixConn, int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, os.NewSyscallError("socketpair", err)
	}
	conn, err := takeOver[*net.UnixConn](pair[0], net.FileConn)
	if err != nil {
		unix.Close(pair[1])
	}
	return conn, pair[1], err
}

// takeOver makes a socket of package net from a descriptor, which it closes.
func takeOver[T, I any](fd int, convert func(*os.File) (I, error)) (socket T, _ error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	converted, err := convert(file)
	if err != nil {
		return socket, err
	}
	socket, ok := any(converted).(T)
	if !ok {
		return socket, errors.New("a socket is of the wrong type")
	}
	return socket, nil
}

// A Client asks an uplink for sockets. It is safe for concurrent use.
type Client struct{ conn *net.UnixConn }

func (c *Client) ask(request string) (int, error) {
	replies, replyTo, err := Pair()
	if err != nil {
		return 0, err
	}
	defer replies.Close()
	_, _, err = c.conn.WriteMsgUnix([]byte(request), unix.UnixRights(replyTo), nil)
	unix.Close(replyTo)
	if err != nil {
		return 0, err
	}
	_ = replies.SetReadDeadline(time.Now().Add(replyTimeout)) // it is open
	text, fd, err := receive(replies)
	if err == nil && fd < 0 {
		err = errors.New(text)
	}
	return fd, err
}

// Listen returns a listener that the sandbox reaches at that address.
func (c *Client) Listen(at netip.AddrPort) (*net.TCPListener, error) {
	fd, err := c.ask(at.String())
	if err != nil {
		return nil, err
	}
	return takeOver[*net.TCPListener](fd, net.FileListener)
}

// Resolver returns the socket that the sandbox's DNS queries arrive at.
func (c *Client) Resolver() (*net.UDPConn, error) {
	fd, err := c.ask(askResolver)
	if err != nil {
		return nil, err
	}
	return takeOver[*net.UDPConn](fd, net.FileConn)
}

// AwaitEnd returns when the uplink has gone.
func (c *Client) AwaitEnd() { _, _ = io.Copy(io.Discard, c.conn) }

// Attempts tells where the sandbox has tried to open TCP connections, whether or not anything listened.
type Attempts struct{ file *os.File }

// Attempts returns the record of attempts. Those that are not taken in time are dropped.
func (c *Client) Attempts() (Attempts, error) {
	fd, err := c.ask(askAttempts)
	if err != nil {
		return Attempts{}, err
	}
	return Attempts{os.NewFile(uintptr(fd), "attempts")}, nil
}

// Watch calls wake at once, and again whenever there may be more to take. It never returns.
func (a Attempts) Watch(wake func()) {
	raw, _ := a.file.SyscallConn() // the file is never closed
	_ = raw.Read(func(uintptr) bool {
		wake()
		return false
	})
}

// Take returns the oldest attempt, if there is one.
func (a Attempts) Take() (to netip.AddrPort, found bool) {
	raw, _ := a.file.SyscallConn() // the file is never closed
	_ = raw.Control(func(fd uintptr) {
		const destinationOffset, portOffset = 16, 2
		var packet [80]byte
		if _, err := unix.Read(int(fd), packet[:]); err == nil {
			tcp := packet[4*(packet[0]&0xf):]
			address := netip.AddrFrom4([4]byte(packet[destinationOffset:]))
			to, found = netip.AddrPortFrom(address, binary.BigEndian.Uint16(tcp[portOffset:])), true
		}
	})
	return to, found
}
