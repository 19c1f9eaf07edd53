package unixsocket

import (
	"net"

	"golang.org/x/sys/unix"
)

// Peer returns the id of the process at the other end, or 0 if this one cannot see it.
func Peer(conn *net.UnixConn) (pid int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a closed connection has no peer
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}
