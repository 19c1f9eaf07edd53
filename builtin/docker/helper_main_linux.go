package docker

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/loopback"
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
	//UPLINK
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: helperSocket})
	if err != nil {
		return err
	}
	return serve(conn)
}

// serveSockets answers each request, which is the byte 4 or 6, with a socket of that version of IP.
// If it cannot make one, it answers without.
func serveSockets(conn *net.UnixConn) error {
	for version := make([]byte, 1); ; {
		if _, err := conn.Read(version); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := sendSocket(conn, version); err != nil {
			return err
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
