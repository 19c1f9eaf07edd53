// Package unixsocket opens Unix sockets at paths that may be too long for an address.
package unixsocket

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// Listen makes a socket, which its caller removes.
func Listen(path string) (*net.UnixListener, error) {
	return viaShortPath(path, func(address *net.UnixAddr) (*net.UnixListener, error) {
		listener, err := net.ListenUnix("unix", address)
		if err == nil {
			listener.SetUnlinkOnClose(false) // by then the short path leads elsewhere
		}
		return listener, err
	})
}

// Dial connects to a socket.
func Dial(path string) (*net.UnixConn, error) {
	return viaShortPath(path, func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
}

// viaShortPath works around the limit of about 100 bytes on a socket's path, where the system has a way to.
func viaShortPath[T any](path string, use func(*net.UnixAddr) (T, error)) (T, error) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		defer dir.Close()
		if runtime.GOOS == "linux" {
			path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
		}
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}
