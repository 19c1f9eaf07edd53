package sandbox

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/gateway"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A NetworkAnswer is a person's word on a name that is not listed.
type NetworkAnswer = gateway.Answer

// The answers.
const (
	NetworkDeny = gateway.Deny
	NetworkOnce = gateway.Once // until the command ends
	NetworkKeep = gateway.Keep // until the next command, which must have it in the settings or in Granted

	NetworkUnasked = gateway.Unasked // a no, until there is somebody to ask
)

// A NetworkCall is what a command's caller adds to the settings.
type NetworkCall struct {
	// Granted is all that people have allowed in the sandbox. It replaces what earlier commands brought.
	Granted []egress.Rule
	// Ask may be nil. It is called on another goroutine, for one name at a time, while the lookup waits.
	Ask func(ctx context.Context, host string) NetworkAnswer
}

// SetNetwork applies to the commands and jobs that follow.
func (l *Lease) SetNetwork(call NetworkCall) { l.network = call }

// A Network is one command's use of its sandbox's gateway. The zero value is for a sandbox that has none.
type Network struct {
	attachment *gateway.Attachment
	notices    *notice.List
	variables  networkVariables
}

// JoinNetwork puts the rules in force for a command or a job that is about to start.
func (l *Lease) JoinNetwork(ctx context.Context) (Network, error) {
	network, err := l.joinGateway(ctx)
	if err == nil {
		l.recordAccess()
	}
	return network, err
}

func (l *Lease) joinGateway(ctx context.Context) (Network, error) {
	t := l.target
	gated, isGated := t.Backend.Backend.(backend.Gated)
	switch {
	case t.Spec.Gated && t.Spec.Access.Network:
		_ = t.WithdrawNetwork(ctx) // the refusal says more
		return Network{}, abi.Errorf(abi.NotConfigured, "terminal.jail_network gives commands the whole network, "+
			"so terminal.network_allow and terminal.network_credentials would not apply").
			WithHint("unset terminal.jail_network, or else the other two")
	case t.Spec.Access.Network && !t.Spec.Trial:
		return Network{}, t.WithdrawNetwork(ctx)
	case !isGated || !t.HasGateway() || t.Spec.Trial:
		return Network{}, nil
	case !t.Spec.Gated && confine.KindOf(t.Spec.Dir) != confine.Full:
		return Network{}, nil // it has no network, and was not asked for any
	}

	request := t.networkRequest(l.network.Granted)
	variables, err := l.addCredentials(&request, gated)
	if err != nil {
		return Network{}, err
	}
	attach := func() (*gateway.Attachment, error) {
		start := func(ctx context.Context) error { return gated.StartGateway(ctx, l.target.Spec) }
		return gateway.Attach(ctx, gateway.Sandbox{Dir: t.Spec.Dir, Start: start}, request, l.network.Ask)
	}
	attachment, err := attach()
	if IsGone(err) {
		if err = l.recreate(ctx); err == nil {
			attachment, err = attach()
		}
	}
	if hasKind(err, abi.Unsupported) && request.Rules.IsEmpty() && t.Location == Jail {
		return Network{}, nil // a jail with no gateway has no network, as those rules say
	}
	return Network{attachment, l.Notices, variables}, err
}

// WithdrawNetwork leaves what still runs in the sandbox no host, until a command brings its rules.
func (t Target) WithdrawNetwork(ctx context.Context) error {
	editAccess(store.Store(t.Policy.Dirs.State("sandboxes")), t.Record.ID, func(r *store.AccessRecord) {
		r.Allowed, r.Access.Hosts, r.Access.Credentials, r.Access.CanAllow = nil, []string{}, []string{}, false
	})
	return gateway.Withdraw(ctx, t.Spec.Dir, t.networkRequest(nil))
}

// AllowHost adds an entry to the user's list, and gives it to what runs in any sandbox.
func (m *Manager) AllowHost(ctx context.Context, p *policy.Policy, entry string) error {
	rule, err := egress.ParseRule(entry)
	if err != nil {
		return abi.Errorf(abi.Invalid, "%w", err)
	}
	if err := p.AllowHost(entry); err != nil {
		return err
	}
	records, err := m.Store.AllSandboxes()
	for _, record := range records {
		err = errors.Join(err, gateway.Add(ctx, m.Store.Dir(record.ID), rule))
		editAccess(m.Store, record.ID, func(r *store.AccessRecord) {
			if r.Access.CanAllow {
				r.Allowed = append(r.Allowed, rule.String())
			}
		})
	}
	return err
}

// WithdrawHosts takes entries away from what runs in any sandbox.
func (m *Manager) WithdrawHosts(ctx context.Context, entries []string) error {
	var rules []egress.Rule
	for _, entry := range entries {
		rule, err := egress.ParseRule(entry)
		if err != nil {
			return abi.Errorf(abi.Invalid, "%w", err)
		}
		rules = append(rules, rule)
	}
	isGone := func(entry string) bool { return slices.Contains(namesOf(rules), entry) }
	records, err := m.Store.AllSandboxes()
	for _, record := range records {
		err = errors.Join(err, gateway.Remove(ctx, m.Store.Dir(record.ID), rules))
		editAccess(m.Store, record.ID, func(r *store.AccessRecord) { r.Allowed = slices.DeleteFunc(r.Allowed, isGone) })
	}
	return err
}

func (t Target) networkRequest(granted []egress.Rule) gateway.Request {
	p := t.Policy
	rules := p.Settings.Network.Rules
	rules.Allow = slices.Concat(rules.Allow, granted)
	return gateway.Request{
		Rules: rules, Closed: p.Settings.Network.Closed, Outbound: egress.OutboundFrom(p.Getenv),
		LogDir: p.Dirs.State("log"), Backend: t.Name, Session: p.Secrets.Mask(t.Session), Origin: p.Origin(),
	}
}

// Leave is called when the command has ended, and adds the notices of what was refused.
func (n Network) Leave() {
	if n.attachment != nil {
		n.notices.Add(n.attachment.Close()...)
	}
}

// withTrustDir lets a jail that is behind rules read the certificates that it is to trust.
func (t Target) withTrustDir() Target {
	if t.Spec.Gated {
		t.Spec.Access.Read = append(slices.Clone(t.Spec.Access.Read), paths.Resolve(uplink.TrustDir(t.Spec.Dir)))
	}
	return t
}

func (t Target) makeTrustDir() error {
	if !t.Spec.Gated {
		return nil
	}
	return os.MkdirAll(uplink.TrustDir(t.Spec.Dir), 0o700)
}
