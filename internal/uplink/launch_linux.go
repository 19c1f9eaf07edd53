package uplink

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/unixsocket"
)

// A gateway inherits its listener, its uplink, and then as many clients as its one argument says.
const listenerFD, uplinkFD, firstClientFD = 3, 4, 5

// StartGateway starts the sandbox's gateway, which runs until the other end of conn closes. It closes conn.
func StartGateway(sandboxDir string, conn *net.UnixConn) error {
	defer conn.Close()
	listener, err := listenIn(sandboxDir)
	if err != nil {
		return err
	}
	defer unix.Close(listener)
	gateway, err := launch(listener, conn, nil)
	if err != nil {
		return err
	}
	go gateway.Wait() //nolint:errcheck // it is only reaped; clients notice its death
	return nil
}

func launch(listener int, conn *net.UnixConn, clients []int) (*os.Process, error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(null)
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var pid int
	controlErr := raw.Control(func(uplink uintptr) {
		attr := &syscall.ProcAttr{Dir: "/", Sys: &syscall.SysProcAttr{Setsid: true}}
		for _, fd := range append([]int{null, null, null, listener, int(uplink)}, clients...) {
			attr.Files = append(attr.Files, uintptr(fd))
		}
		pid, err = syscall.ForkExec("/proc/self/exe", []string{GatewayName, strconv.Itoa(len(clients))}, attr)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return nil, fmt.Errorf("starting the gateway: %w", err)
	}
	return os.FindProcess(pid)
}

// Inherit is for a gateway, and returns what it was started with.
func Inherit() (Inherited, error) {
	count, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err != nil {
		return Inherited{}, err
	}
	// What hermbox was left by its own parent must not keep somebody waiting for the end of a pipe.
	entries, _ := os.ReadDir("/proc/self/fd") // this program was started through /proc
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if err == nil && flags == 0 && fd >= firstClientFD+count {
			unix.Close(fd)
		}
	}

	inherited := Inherited{Uplink: &Client{}}
	if inherited.Listener, err = takeOver[*net.UnixListener](listenerFD, net.FileListener); err != nil {
		return Inherited{}, err
	}
	if inherited.Uplink.conn, err = takeOver[*net.UnixConn](uplinkFD, net.FileConn); err != nil {
		return Inherited{}, err
	}
	for i := range count {
		client, err := takeOver[*net.UnixConn](firstClientFD+i, net.FileConn)
		if err != nil {
			return Inherited{}, err
		}
		inherited.Clients = append(inherited.Clients, client)
	}
	return inherited, nil
}

// Dial connects to the sandbox's gateway, or to what stands by for it, and sends the first message.
// With start, there will be a gateway to read that.
func Dial(sandboxDir string, start bool, message []byte) (*net.UnixConn, error) {
	conn, err := unixsocket.Dial("unix", filepath.Join(Dir(sandboxDir), socketName))
	if err != nil {
		return nil, err
	}
	first := byte(startLater)
	if start {
		first = startNow
	}
	if _, err := conn.Write(append([]byte{first}, message...)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// listenIn takes the place of any earlier gateway's socket.
func listenIn(sandboxDir string) (int, error) {
	if err := os.MkdirAll(Dir(sandboxDir), 0o700); err != nil {
		return 0, err
	}
	path := filepath.Join(Dir(sandboxDir), socketName)
	os.Remove(path)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	err = unixsocket.ViaShortPath(path, func(short string) error {
		return unix.Bind(fd, &unix.SockaddrUnix{Name: short})
	})
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return 0, fmt.Errorf("opening the gateway's socket: %w", err)
	}
	return fd, nil
}
