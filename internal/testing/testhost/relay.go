package testhost

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Relay stands between a client and a peer, to count their connections and break them.
type Relay struct {
	// Address is where it listens, on loopback.
	Address string

	mu    sync.Mutex
	links []*relayed
}

type relayed struct {
	near, far net.Conn
	muted     atomic.Bool
}

// NewRelay relays TCP connections to a peer's address until the test ends.
func NewRelay(t testing.TB, network, address string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return ServeRelay(t, listener, network, address)
}

// ServeRelay is [NewRelay] on the caller's listener, such as one with TLS.
func ServeRelay(t testing.TB, listener net.Listener, network, address string) *Relay {
	r := &Relay{Address: listener.Addr().String()}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial(network, address)
			if err != nil {
				near.Close()
				continue
			}
			link := &relayed{near: near, far: far}
			r.mu.Lock()
			r.links = append(r.links, link)
			r.mu.Unlock()
			go link.carry(near, far)
			go link.carry(far, near)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
		r.Cut()
	})
	return r
}

func (l *relayed) carry(to, from net.Conn) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if !l.muted.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction notices a broken connection
		}
		if err != nil {
			_ = to.(interface{ CloseWrite() error }).CloseWrite()
			return
		}
	}
}

// Connections returns how many connections there have been.
func (r *Relay) Connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.links)
}

// Cut closes the connections so far. Later ones work.
func (r *Relay) Cut() {
	r.each(func(link *relayed) {
		link.near.Close()
		link.far.Close()
	})
}

// Mute keeps the connections so far open but drops all that they carry, as a dead
// network does. Later ones work.
func (r *Relay) Mute() { r.each(func(link *relayed) { link.muted.Store(true) }) }

func (r *Relay) each(f func(*relayed)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, link := range r.links {
		f(link)
	}
}
