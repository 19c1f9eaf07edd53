package testnet

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

type resolver struct {
	mu        sync.Mutex
	addresses map[string]netip.Addr
	asked     []string
}

// Name has the names lead to an address, in place of any earlier one. No other name exists.
func (n *Network) Name(address netip.Addr, names ...string) {
	r := &n.resolver
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.addresses == nil {
		r.addresses = map[string]netip.Addr{}
	}
	for _, name := range names {
		r.addresses[name] = address
	}
}

// Lookups returns the name in each question that the resolver has had, oldest first.
func (n *Network) Lookups() []string {
	n.resolver.mu.Lock()
	defer n.resolver.mu.Unlock()
	return slices.Clone(n.resolver.asked)
}

func (r *resolver) serve(conn net.PacketConn) {
	for packet := make([]byte, 4096); ; {
		size, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		reply := r.answer(query)
		if packed, err := reply.Pack(); err == nil {
			_, _ = conn.WriteTo(packed, from) // the client asks again
		}
	}
}

func (r *resolver) answer(query dnsmessage.Message) dnsmessage.Message {
	question := query.Questions[0]
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	r.mu.Lock()
	address, known := r.addresses[name]
	r.asked = append(r.asked, name)
	r.mu.Unlock()

	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionAvailable: true},
		Questions: query.Questions,
	}
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
	switch {
	case !known:
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA && address.Is4():
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: address.As4()}}}
	case question.Type == dnsmessage.TypeAAAA && address.Is6():
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}}}
	}
	return reply
}
