package consent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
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
	if asksAboutHosts(t, request) {
		call.Ask = func(ctx context.Context, host string) sandbox.NetworkAnswer {
			return m.askAboutHost(ctx, t, request, host)
		}
	}
	lease.SetNetwork(call)
	return nil
}

func asksAboutHosts(t sandbox.Target, request Request) bool {
	switch settings := t.Policy.Settings; {
	case settings.Network.Closed || settings.Approval.Off:
		return false
	case request.Caller.Ask != nil:
		return true
	case request.Program:
		return !settings.Approval.QueueForbidden // it may run for a day, and a dashboard be opened meanwhile
	}
	return t.HasGateway() && mayWait(t.Policy)
}

// refusalLifetime is how long a session is not asked again about a host that it was refused.
const refusalLifetime = 15 * time.Minute

type sessionHost struct{ sandbox, session, host string }

// HoldsRefusal reports whether there is a host that this manager would refuse without asking again.
func (m *Manager) HoldsRefusal() bool {
	for range m.refusedHosts.Range {
		return true
	}
	return false
}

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
	got, err := m.put(askCtx, t, request, Question{
		Command:     request.Text,
		Host:        host,
		Verdict:     verdict,
		CanRemember: !p.Config.IsSetBelowFile(config.KeyNetworkAllow),
	})
	entry := logfile.Entry{
		Kind: logfile.Decision, Backend: t.Name, Session: t.Session, Command: request.Text, Host: host,
		Decision: "no answer", Reason: verdict.Reason,
	}
	switch {
	case errors.Is(err, ErrNobodyToAsk) && request.Program:
		return sandbox.NetworkUnasked
	case err != nil && askCtx.Err() == nil:
		return sandbox.NetworkDeny // the question could not be put
	case ctx.Err() != nil && got.waited:
		p.Log(entry)
		return sandbox.NetworkDeny // the command ended, perhaps before anybody could see the question
	case askCtx.Err() == nil:
		entry.Decision, entry.By = got.answer.decision(), got.by
	}
	p.Log(entry)
	if askCtx.Err() != nil || !got.answer.isYes() {
		m.refusedHosts.Store(key, true)
		time.AfterFunc(refusalLifetime, func() { m.refusedHosts.Delete(key) })
		return sandbox.NetworkDeny
	}
	return m.rememberHost(ctx, t, host, got.answer)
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
