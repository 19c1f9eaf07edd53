package confine

import (
	"context"
	"errors"
	"net/netip"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/loopback"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	// From a client, which then sends saySocket as often as it likes.
	sayForward = "forward"
	// From that client, and passed on to the keeper.
	saySocket = "socket" // ipv6; answered with a socket of the jail's network
)

// OpenLoopback starts the sandbox's jail if need be. The jail lingers until the Loopback is closed.
func (j *Jails) OpenLoopback(ctx context.Context, sandbox backend.Sandbox) (backend.Loopback, error) {
	if sandbox.Access.Network {
		return nil, backend.ErrSharedLoopback
	}
	supervisor, _, err := j.request(ctx, sandbox, message{verb: sayForward})
	if err != nil {
		return nil, err
	}
	return &jailLoopback{supervisor: supervisor}, nil
}

type jailLoopback struct {
	mu         sync.Mutex // held from a request until its answer
	supervisor link
}

func (l *jailLoopback) Dial(ctx context.Context, to netip.AddrPort) (backend.Stream, error) {
	request := message{verb: saySocket, fields: fields{}.set("ipv6", to.Addr().Is6())}
	l.mu.Lock()
	reply, err := l.supervisor.ask(request, keeperTimeout)
	l.mu.Unlock()
	switch {
	case errors.Is(err, errNoAnswer):
		return nil, abi.Errorf(abi.SandboxGone, "the jail has stopped")
	case err != nil:
		return nil, err
	case len(reply.files) != 1:
		return nil, errors.New("this process has no descriptor left for a connection")
	}
	return loopback.Connect(ctx, reply.files[0], to)
}

func (l *jailLoopback) Close() error { return l.supervisor.Close() }

// serveForward hands a client sockets until it leaves.
func (s *supervisor) serveForward(client link) {
	if s.jail.kind != Full {
		client.answer(message{}, abi.Errorf(abi.Unsupported,
			"commands in a Landlock-only jail cannot listen on a port while terminal.jail_network is false").
			WithHint("`hermbox doctor` says what a full jail takes; or set terminal.jail_network to true, "+
				"and connect to the server's own port"))
		return
	}
	client.answer(message{}, nil)
	for {
		request, err := client.receive(0)
		if err != nil {
			return
		}
		reply, err := s.jail.ask(message{verb: saySocket, fields: request.fields})
		if errors.Is(err, errNoAnswer) {
			return
		}
		client.answer(message{files: reply.files}, err) // without the keeper's pid, which only root may pass on
		reply.closeFiles()
	}
}

// newSocket answers saySocket in the keeper.
func newSocket(request message) (message, error) {
	fd, err := loopback.NewSocket(request.fields.flag("ipv6"))
	if err != nil {
		return message{}, err
	}
	return message{files: []int{fd}}, nil
}
