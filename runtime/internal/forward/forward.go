// Package forward carries connections from ports of this machine's loopback to ports of a sandbox's.
package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// MaxConnections bounds those that are open at once, on all ports together.
const MaxConnections = 512

var ipv4Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A Port listens on this machine for a port of the sandbox.
type Port struct {
	*net.TCPListener
	Sandbox uint16
}

// Listen opens a port of 127.0.0.1, or any that is free if host is zero.
func Listen(host, sandbox uint16) (Port, error) {
	address := netip.AddrPortFrom(ipv4Loopback, host)
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
	switch {
	case err == nil:
		return Port{listener, sandbox}, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return Port{}, abi.Errorf(abi.Invalid, "something on this machine listens on %s already", address).
			WithHint("stop it, or put another port before the colon; 0:%d takes any that is free", sandbox)
	case errors.Is(err, fs.ErrPermission):
		return Port{}, abi.Errorf(abi.Denied, "this user may not listen on %s", address).
			WithHint("put a port from 1024 up before the colon; 0:%d takes any that is free", sandbox)
	}
	return Port{}, err
}

// A PortPair joins a port of this machine to one of a sandbox.
type PortPair struct {
	Host    uint16 `json:"host_port"`
	Sandbox uint16 `json:"sandbox_port"`
}

// ListenAll opens every pair's port or none, and returns the pairs with the ports that they got.
func ListenAll(wanted []PortPair) (ports []Port, opened []PortPair, _ error) {
	for _, pair := range wanted {
		port, err := Listen(pair.Host, pair.Sandbox)
		if err != nil {
			CloseAll(ports)
			return nil, nil, err
		}
		pair.Host = port.Addr().(*net.TCPAddr).AddrPort().Port()
		ports, opened = append(ports, port), append(opened, pair)
	}
	return ports, opened, nil
}

// CloseAll closes ports.
func CloseAll(ports []Port) {
	for _, port := range ports {
		port.Close()
	}
}

// A Forwarder serves ports for one sandbox.
type Forwarder struct {
	dialer *dialer
	slots  chan struct{}
	report func(error)

	mu       sync.Mutex
	reported map[uint16]string // the problem that a port of the sandbox has had since it last worked
}

// New takes over a Loopback, and calls reopen for the next once that has ended. It reports why
// connections fail, once for each cause. Calls to reopen never overlap, nor do those to report.
func New(
	first backend.Loopback, reopen func(context.Context) (backend.Loopback, error), report func(error),
) *Forwarder {
	return &Forwarder{
		dialer: &dialer{current: first, reopen: reopen},
		slots:  make(chan struct{}, MaxConnections),
		report: report, reported: map[uint16]string{},
	}
}

// Serve returns when ctx is done and every connection has been closed.
func (f *Forwarder) Serve(ctx context.Context, ports []Port) {
	var running sync.WaitGroup
	for _, port := range ports {
		running.Go(func() { f.accept(ctx, port, &running) })
	}
	<-ctx.Done()
	CloseAll(ports)
	f.dialer.close() // on a dead network nothing else would end its streams
	running.Wait()
}

func (f *Forwarder) accept(ctx context.Context, port Port, running *sync.WaitGroup) {
	for {
		client, err := port.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			f.note(port, fmt.Errorf("accepting a connection: %w", err))
			time.Sleep(100 * time.Millisecond) // the system is short of descriptors or memory
			continue
		}
		select {
		case f.slots <- struct{}{}:
			running.Go(func() {
				defer func() { <-f.slots }()
				f.serve(ctx, port, client)
			})
		default:
			f.note(port, abi.Errorf(abi.LimitExceeded, "%d connections are open, so others are refused",
				MaxConnections).
				WithHint("close some, or start another `hermbox forward`"))
			abort(client)
		}
	}
}

func (f *Forwarder) serve(ctx context.Context, port Port, client *net.TCPConn) {
	server, err := f.dialer.dial(ctx, port.Sandbox)
	if ctx.Err() == nil {
		f.note(port, err)
	}
	if err != nil {
		abort(client)
		return
	}
	relay(ctx, client, server)
}

// note reports a problem unless it is the port's last one. A nil error says that the port works.
func (f *Forwarder) note(port Port, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err == nil:
		delete(f.reported, port.Sandbox)
	case f.reported[port.Sandbox] != err.Error():
		f.reported[port.Sandbox] = err.Error()
		f.report(err)
	}
}

// relay copies both ways until both have ended, or one fails.
func relay(ctx context.Context, client, server backend.Stream) {
	cut := func() {
		abort(client)
		abort(server)
	}
	defer context.AfterFunc(ctx, cut)()
	var copying sync.WaitGroup
	copying.Go(func() {
		// A server may stop reading and still answer, so a failure here is left for the other direction to meet.
		if err := pass(server, client); errors.Is(err, errRead) {
			cut()
		}
	})
	if pass(client, server) != nil {
		cut()
	}
	copying.Wait()
	client.Close()
	server.Close()
}

var errRead = errors.New("the sender's connection broke")

// pass copies one direction, and then its end.
func pass(to, from backend.Stream) error {
	for buffer := make([]byte, 64<<10); ; {
		n, readErr := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return to.CloseWrite()
		}
		if readErr != nil {
			return errRead
		}
	}
}

// abort closes with a reset where it can, so that what was cut short does not look complete.
func abort(stream backend.Stream) {
	if conn, ok := stream.(*net.TCPConn); ok {
		_ = conn.SetLinger(0) // it may be closed
	}
	stream.Close()
}
