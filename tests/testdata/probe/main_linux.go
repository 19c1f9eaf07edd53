// Probe tries one thing that a shell cannot, and exits with 0 if it worked.
package main

import (
	"fmt"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func main() {
	if err := try(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func try(what string, args []string) error {
	switch what {
	case "serve": // and connect to itself
		if _, err := net.Listen(args[0], args[1]); err != nil {
			return err
		}
		fallthrough
	case "dial":
		conn, err := net.Dial(args[0], args[1])
		// If nobody takes the first datagram, the second one fails.
		for i := 0; i < 2 && err == nil; i++ {
			_, err = conn.Write([]byte("hello"))
		}
		return err
	case "pair": // a datagram pair can send to any address
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("hello"), 0, &unix.SockaddrUnix{Name: args[0]})
	case "truncate":
		return os.Truncate(args[0], 0)
	case "shm":
		id, _ := strconv.Atoi(args[0])
		_, err := unix.SysvShmAttach(id, 0, 0)
		return err
	}
	return fmt.Errorf("no probe %q", what)
}
