package consent

import (
	"context"
	"fmt"
	"time"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// SetNetwork gives a command the hosts that people have allowed, and a way to ask about others.
func (m *Manager) SetNetwork(lease *sandbox.Lease, request Request) error {
	t := lease.Target()
	granted, err := m.Sandboxes.GrantedHosts(t)
	if err != nil {
		return err
	}
	call := sandbox.NetworkCall{Granted: granted}
	if settings := t.Policy.Settings; request.Caller.Ask != nil && !settings.Network.Closed && !settings.Approval.Off {
		call.Ask = func(ctx context.Context, host string) sandbox.NetworkAnswer {
			return m.askAboutHost(ctx, t, request, host)
		}
	}
	lease.SetNetwork(call)
	return nil
}

// refusalLifetime is how long a session is not asked again about a host that it was refused.
const refusalLifetime = 15 * time.Minute

type sessionHost struct{ sandbox, session, host string }

// askAboutHost is called while the command runs, so what it has to say goes to the logger.
func (m *Manager) askAboutHost(
	ctx context.Context, t sandbox.Target, request Request, host string,
) sandbox.NetworkAnswer {
	p, key := t.Policy, sessionHost{t.Record.ID, t.Session, host}
	if _, refused := m.refusedHosts.Load(key); refused || p.Secrets.Contains(host) {
		return sandbox.NetworkDeny
	}
	askCtx, cancel := context.WithTimeout(ctx, p.Settings.Approval.Timeout)
	defer cancel()
	verdict := approval.Verdict{Decision: approval.Ask, Reason: host + " is not in " + config.KeyNetworkAllow}
	answer, err := request.Caller.Ask(askCtx, t, Question{
		Command:     request.Text,
		Host:        host,
		Verdict:     verdict,
		CanRemember: !p.Config.IsSetBelowFile(config.KeyNetworkAllow),
	})
	if err != nil && askCtx.Err() == nil {
		return sandbox.NetworkDeny // there was nobody to ask
	}
	if askCtx.Err() != nil || !answer.isYes() {
		m.refusedHosts.Store(key, true)
		time.AfterFunc(refusalLifetime, func() { m.refusedHosts.Delete(key) })
		return sandbox.NetworkDeny
	}
	return m.rememberHost(ctx, t, host, answer)
}

func (m *Manager) rememberHost(
	ctx context.Context, t sandbox.Target, host string, answer Answer,
) sandbox.NetworkAnswer {
	// A person may take minutes to answer, and policy may have changed meanwhile.
	p, err := m.Policies.Current()
	if err != nil || p.Settings.Network.Closed {
		return sandbox.NetworkDeny
	}
	switch answer {
	case ForSession:
		err = m.Sandboxes.Store.GrantHost(ctx, t.Record.ID, t.Session, host)
	case Always:
		err = p.AllowHost(host)
	default:
		return sandbox.NetworkOnce
	}
	if err != nil {
		p.Warn(fmt.Sprintf("%s is allowed for this command only: %v", host, err))
		return sandbox.NetworkOnce
	}
	return sandbox.NetworkKeep
}
