package runtime

import (
	"context"

	"github.com/hermbox/hermbox/runtime/internal/forward"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// A PortPair joins a port of this machine's 127.0.0.1, or any that is free if Host is zero, to one of a
// sandbox's loopback.
type PortPair = forward.PortPair

// Forwarding describes the ports that [Session.Forward] has opened.
type Forwarding struct {
	Backend string     `json:"backend"`
	Sandbox string     `json:"sandbox"`
	Ports   []PortPair `json:"ports"`
}

// ForwardOptions say what [Session.Forward] opens.
type ForwardOptions struct {
	// Backend stands in for terminal.backend.
	Backend string
	Ports   []PortPair
	// Ready, if set, is called once the ports are open. Its error ends the call.
	Ready func(Forwarding) error
}

// Forward opens ports of the session's sandbox on this machine until ctx is done, and keeps the
// sandbox from being stopped meanwhile. The logger is warned of connections that fail.
func (s *Session) Forward(ctx context.Context, options ForwardOptions) error {
	return s.runtime.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		var notices notice.List
		t, err := s.locateFiles(ctx, p, options.Backend, &notices)
		if err != nil {
			return err
		}
		if err := t.CheckForwards(); err != nil {
			return err
		}
		ports, pairs, err := forward.ListenAll(options.Ports)
		if err != nil {
			return err
		}
		defer forward.CloseAll(ports)
		opened := Forwarding{Backend: t.Name, Sandbox: t.Record.ID, Ports: pairs}
		lease, err := s.runtime.sandboxes.Use(ctx, t, &notices)
		if err != nil {
			return err
		}
		defer lease.Release()
		loopback, err := lease.OpenLoopback(ctx)
		logNotices(p, &notices)
		if err != nil {
			return err
		}
		if options.Ready != nil {
			if err := options.Ready(opened); err != nil {
				loopback.Close()
				return err
			}
		}
		forward.New(loopback, lease.ReopenLoopback, func(err error) { p.Warn(policy.WithHint(err)) }).Serve(ctx, ports)
		return nil
	})
}
