//go:build !linux

package ssh

import "net"

func acknowledgeAtOnce(conn *net.TCPConn) net.Conn { return conn }
