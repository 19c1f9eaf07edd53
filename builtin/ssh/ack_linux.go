package ssh

import (
	"net"

	"golang.org/x/sys/unix"
)

// acknowledgeAtOnce turns delayed acknowledgements off. Without a terminal, sshd holds a
// small write back until the last has been acknowledged, which costs a command 40 ms.
func acknowledgeAtOnce(conn *net.TCPConn) net.Conn { return promptConn{conn} }

type promptConn struct{ *net.TCPConn }

// Read sets the option each time, for the kernel clears it.
func (c promptConn) Read(p []byte) (int, error) {
	if raw, err := c.SyscallConn(); err == nil {
		// Failure costs only speed.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
	return c.TCPConn.Read(p)
}
