// Package unixsocket opens Unix sockets at paths that may be too long for an address.
package unixsocket

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// Listen makes a socket, which its caller removes. network is "unix" or "unixpacket".
func Listen(network, path string) (listener *net.UnixListener, _ error) {
	err := ViaShortPath(path, func(short string) (err error) {
		if listener, err = net.ListenUnix(network, &net.UnixAddr{Net: network, Name: short}); err == nil {
			listener.SetUnlinkOnClose(false) // by then the short path leads elsewhere
		}
		return err
	})
	return listener, err
}

// Dial connects to a socket.
func Dial(network, path string) (conn *net.UnixConn, _ error) {
	err := ViaShortPath(path, func(short string) (err error) {
		conn, err = net.DialUnix(network, nil, &net.UnixAddr{Net: network, Name: short})
		return err
	})
	return conn, err
}

// ViaShortPath works around the limit of about 100 bytes on a socket's path, where the system has a way to.
func ViaShortPath(path string, use func(short string) error) error {
	if runtime.GOOS != "linux" {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
