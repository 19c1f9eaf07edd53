//go:build !linux

package unixsocket

import "net"

// Peer returns 0, since the process at the other end is known only on Linux.
func Peer(*net.UnixConn) int { return 0 }
