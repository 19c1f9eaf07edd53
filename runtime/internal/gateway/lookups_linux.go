package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/hermbox/hermbox/internal/egress"
)

// lookupTimeout is how long a program goes on asking under [uplink.ResolvConf].
const lookupTimeout = 150 * time.Second

// serveLookups is the sandbox's resolver.
func (s *server) serveLookups(socket *net.UDPConn) {
	waiting := make(chan struct{}, maxLookups)
	packet := make([]byte, 1500)
	for {
		n, from, err := socket.ReadFromUDPAddrPort(packet)
		if err != nil {
			time.Sleep(retryDelay)
			continue
		}
		var parser dnsmessage.Parser
		header, err := parser.Start(packet[:n])
		if err != nil || header.Response {
			continue
		}
		question, err := parser.Question()
		if err != nil {
			continue
		}
		respond := func(address netip.Addr, code dnsmessage.RCode) {
			if packed, err := answerTo(header, question, address, code); err == nil {
				_, _ = socket.WriteToUDPAddrPort(packed, from) // the program asks again
			}
		}
		select {
		case waiting <- struct{}{}:
			go func() {
				defer func() { <-waiting }()
				respond(s.lookUp(question))
			}()
		default:
			respond(netip.Addr{}, dnsmessage.RCodeServerFailure)
		}
	}
}

// answerTo gives no time to live, so that a change of rules shows at once.
func answerTo(
	query dnsmessage.Header, q dnsmessage.Question, address netip.Addr, code dnsmessage.RCode,
) ([]byte, error) {
	message := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: query.ID, Response: true, RCode: code,
			Authoritative: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{q},
	}
	if address.Is4() && q.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: address.As4()},
		}}
	}
	return message.Pack()
}

func (s *server) lookUp(question dnsmessage.Question) (netip.Addr, dnsmessage.RCode) {
	host, port, err := egress.ParseHost(question.Name.String())
	switch {
	case err != nil || port != 0 || strings.HasSuffix(host, ".arpa") && question.Type == dnsmessage.TypePTR:
		return netip.Addr{}, dnsmessage.RCodeNameError
	case host == egress.Localhost || strings.HasSuffix(host, "."+egress.Localhost):
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), dnsmessage.RCodeSuccess
	}

	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	isForAddress := question.Type == dnsmessage.TypeA || question.Type == dnsmessage.TypeAAAA
	if isForAddress && !s.policy.Load().rules.Judge(host, 0).Allowed {
		s.ask(ctx, host)
	}
	if s.reportUnlisted(host, 0) {
		return netip.Addr{}, dnsmessage.RCodeNameError
	}
	entry, err := s.expose(host)
	if err == nil {
		err = s.checkReachable(ctx, host)
	}
	if err == nil {
		return entry.address, dnsmessage.RCodeSuccess
	}
	s.reportFailure(target{host: host}, err)
	if failed, ok := errors.AsType[*net.DNSError](err); isRefusal(err) || ok && failed.IsNotFound {
		return netip.Addr{}, dnsmessage.RCodeNameError
	}
	return netip.Addr{}, dnsmessage.RCodeServerFailure
}

// checkReachable has the lookup fail, and not the connection after it, if a name leads nowhere that is
// allowed.
func (s *server) checkReachable(ctx context.Context, host string) (first error) {
	p := s.policy.Load()
	for _, port := range p.rules.Ports(host) {
		var err error
		if to := (target{host, port}); p.mayUseProxy(to) {
			err = s.checkForProxy(ctx, p, to)
		} else {
			_, err = s.addressesOf(ctx, p, to)
		}
		if err == nil {
			return nil
		}
		if first == nil {
			first = err
		}
	}
	return first
}
