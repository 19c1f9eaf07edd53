package docker

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/loopback"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A helperLoopback connects sockets that a helper makes.
type helperLoopback struct {
	mu     sync.Mutex // held from a request until its answer
	helper *net.UnixConn
}

func (e *engine) openHelperLoopback(ctx context.Context, sandbox backend.Sandbox) (backend.Loopback, error) {
	helper, err := e.startHelper(ctx, sandbox, forwardHelper)
	if err != nil {
		return nil, err
	}
	return &helperLoopback{helper: helper}, nil
}

func (l *helperLoopback) Dial(ctx context.Context, to netip.AddrPort) (backend.Stream, error) {
	version := byte(6)
	if to.Addr().Is4() {
		version = 4
	}
	attached, err := l.ask(version)
	if err != nil {
		return nil, errGone()
	}
	controls, _ := unix.ParseSocketControlMessage(attached) // the kernel wrote them
	for _, control := range controls {
		if fds, _ := unix.ParseUnixRights(&control); len(fds) > 0 {
			return loopback.Connect(ctx, fds[0], to)
		}
	}
	return nil, fmt.Errorf("no socket could be made for IPv%d in the container", version)
}

func (l *helperLoopback) ask(version byte) (attached []byte, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.helper.SetDeadline(time.Now().Add(10 * time.Second)) // on a closed connection the write fails too
	if _, err := l.helper.Write([]byte{version}); err != nil {
		return nil, err
	}
	attached = make([]byte, unix.CmsgLen(4)) // room for one descriptor
	_, size, _, _, err := l.helper.ReadMsgUnix(make([]byte, 1), attached)
	return attached[:max(size, 0)], err
}

func (l *helperLoopback) Close() error { return l.helper.Close() }
