package docker

import (
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/loopback"
	"github.com/hermbox/hermbox/internal/uplink"
)

// A helper takes over here, so a program that embeds this backend needs no call of its own.
func init() {
	if len(os.Args) != 2 || os.Args[0] != helperProgram {
		return
	}
	// This goroutine is tied to the main thread, and so is slow to wake.
	done := make(chan error)
	go func() { done <- help(helperRole(os.Args[1])) }()
	if err := <-done; err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit would wait for the race detector
}

// help connects only once it is ready to serve.
func help(role helperRole) error {
	serve := serveSockets
	if role == gatewayHelper {
		link, err := uplink.Open()
		if err != nil {
			return err
		}
		serve = link.Serve
	}
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: helperSocket})
	if err != nil {
		return err
	}
	serve(conn)
	return nil
}

// serveSockets answers each request, which is the byte 4 or 6, with a socket of that version of IP.
// If it cannot make one, it answers without.
func serveSockets(conn *net.UnixConn) {
	for version := make([]byte, 1); ; {
		if _, err := conn.Read(version); err != nil {
			return
		}
		if err := sendSocket(conn, version); err != nil {
			return
		}
	}
}

func sendSocket(conn *net.UnixConn, version []byte) error {
	var attached []byte
	if fd, err := loopback.NewSocket(version[0] == 6); err == nil {
		defer unix.Close(fd)
		attached = unix.UnixRights(fd)
	}
	_, _, err := conn.WriteMsgUnix(version, attached, nil)
	return err
}
