package gateway

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
)

// names holds the hosts that the sandbox has an address for. It needs server.mu.
type names struct {
	byAddress map[netip.Addr]*name
	byHost    map[string]*name
	// listensFor is the policy that the listeners match.
	listensFor *policy
}

// A name is a host, the address that the sandbox reaches it at, and the listeners there.
type name struct {
	host      string
	address   netip.Addr
	listeners map[int]*net.TCPListener // by port
	// lookedUp is zero for a name that is listed exactly, and so never makes room.
	lookedUp time.Time
	resolved resolved
}

func newNames() names { return names{byAddress: map[netip.Addr]*name{}, byHost: map[string]*name{}} }

// add returns the entry for a host.
func (n *names) add(host string) *name {
	if known := n.byHost[host]; known != nil {
		return known
	}
	address, err := netip.ParseAddr(host)
	if err != nil {
		address = n.freeAddress(host)
	}
	added := &name{host: host, address: address, listeners: map[int]*net.TCPListener{}}
	n.byHost[host], n.byAddress[address] = added, added
	return added
}

// freeAddress comes from the name's hash, so that a process which remembers it finds the same host behind
// a new gateway.
func (n *names) freeAddress(host string) netip.Addr {
	const reserved, size = 256, 1 << 17 // of egress.StandInRange; the first are for the uplink
	base := binary.BigEndian.Uint32(egress.StandInRange.Addr().AsSlice())
	for sum := sha256.Sum256([]byte(host)); ; sum = sha256.Sum256(sum[:]) {
		var bytes [4]byte
		binary.BigEndian.PutUint32(bytes[:], base+reserved+binary.BigEndian.Uint32(sum[:])%(size-reserved))
		if address := netip.AddrFrom4(bytes); n.byAddress[address] == nil {
			return address
		}
	}
}

func (n *names) remove(removed *name) {
	for _, listener := range removed.listeners {
		listener.Close()
	}
	delete(n.byHost, removed.host)
	delete(n.byAddress, removed.address)
}

func (n *names) makeRoom() {
	var oldest *name
	count := 0
	for _, entry := range n.byHost {
		if entry.lookedUp.IsZero() {
			continue
		}
		if count++; oldest == nil || entry.lookedUp.Before(oldest.lookedUp) {
			oldest = entry
		}
	}
	if count > maxNames {
		n.remove(oldest)
	}
}

// listenFor leaves a listener for all that a policy allows, and no other. It needs s.mu.
func (s *server) listenFor(p *policy) error {
	if s.names.listensFor == p {
		return nil
	}
	// The others stay for a while, so that an attempt to reach one can be reported by its name.
	for _, entry := range s.names.byHost {
		if entry.lookedUp.IsZero() {
			entry.lookedUp = time.Now()
		}
	}
	for _, rule := range p.rules.All() {
		addresses := rule.Addresses()
		for _, address := range addresses {
			s.names.add(address.String()).lookedUp = time.Time{}
		}
		if addresses == nil && !rule.IsWildcard() {
			s.names.add(rule.Host()).lookedUp = time.Time{}
		}
	}
	isComplete := true
	var errs []error
	for _, entry := range s.names.byHost {
		err := s.listenAt(entry, p.rules.Ports(entry.host))
		isComplete = isComplete && err == nil
		switch {
		case err == nil:
		case entry.address.Is6() && entry.address.IsLoopback(): // the kernel may lack IPv6
		case entry.address.Is6() || entry.address.IsLoopback():
			s.reporter.notify(fmt.Sprintf("%v; a process in the sandbox may have that port, "+
				"and then this machine's is out of reach until it ends", err))
		default:
			errs = append(errs, err)
		}
	}
	if isComplete {
		s.names.listensFor = p
	}
	return errors.Join(errs...)
}

func (s *server) listenAt(entry *name, ports []int) error {
	for port, listener := range entry.listeners {
		if !slices.Contains(ports, port) {
			listener.Close()
			delete(entry.listeners, port)
		}
	}
	var errs []error
	for _, port := range ports {
		if entry.listeners[port] != nil {
			continue
		}
		to := target{entry.host, port}
		listener, err := s.uplink.Listen(netip.AddrPortFrom(entry.address, uint16(port)))
		if err != nil {
			errs = append(errs, fmt.Errorf("the gateway cannot listen for %s: %w", to, err))
			continue
		}
		entry.listeners[port] = listener
		go acceptEach(listener, func(conn net.Conn) { s.serveConnection(conn.(*net.TCPConn), to) })
	}
	return errors.Join(errs...)
}

// expose returns the entry of an allowed name, with its listeners.
func (s *server) expose(host string) (*name, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry, isKnown := s.names.byHost[host]
	if !isKnown {
		entry = s.names.add(host)
	}
	if !isKnown || !entry.lookedUp.IsZero() {
		entry.lookedUp = time.Now()
	}
	if !isKnown {
		s.names.makeRoom()
	}
	return entry, s.listenAt(entry, s.policy.Load().rules.Ports(host))
}

// acceptEach serves each connection in a goroutine of its own, until the listener is closed.
func acceptEach(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(retryDelay)
		default:
			go serve(conn)
		}
	}
}

// reportAttempts reports the connections that the kernel has refused because nothing listened.
func (s *server) reportAttempts() {
	s.attemptsMu.Lock()
	defer s.attemptsMu.Unlock()
	for range 4096 { // more than the kernel keeps; a flood must not hold up a command's end
		at, found := s.attempts.Take()
		if !found {
			return
		}
		host, port := at.Addr().String(), int(at.Port())
		s.mu.Lock()
		entry := s.names.byAddress[at.Addr()]
		s.mu.Unlock()
		if entry != nil {
			host = entry.host
		} else if egress.StandInRange.Contains(at.Addr()) {
			continue // it stands for nothing
		}
		s.reportUnlisted(host, port)
	}
}
