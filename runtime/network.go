package runtime

import (
	"context"
	"fmt"
	"time"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// AllowHost adds an entry to terminal.network_allow in the profile's config.yaml.
func (r *Runtime) AllowHost(entry string) error {
	p, err := r.policies.Current()
	if err != nil {
		return err
	}
	return p.AllowHost(entry)
}

// setNetwork gives a command the hosts that people have allowed, and a way to ask about others.
func (s *Session) setNetwork(lease *sandbox.Lease, command Command) error {
	t := lease.Target()
	granted, err := s.runtime.sandboxes.GrantedHosts(t)
	if err != nil {
		return err
	}
	call := sandbox.NetworkCall{Granted: granted}
	if settings := t.Policy.Settings; command.Ask != nil && !settings.Network.Closed && !settings.Approval.Off {
		call.Ask = func(ctx context.Context, host string) sandbox.NetworkAnswer {
			return s.askAboutHost(ctx, t, command, host)
		}
	}
	lease.SetNetwork(call)
	return nil
}

// refusalLifetime is how long a session is not asked again about a host that it was refused.
const refusalLifetime = 15 * time.Minute

type sessionHost struct{ sandbox, session, host string }

// askAboutHost is called while the command runs, so what it has to say goes to the logger.
func (s *Session) askAboutHost(
	ctx context.Context, t sandbox.Target, command Command, host string,
) sandbox.NetworkAnswer {
	p, key := t.Policy, sessionHost{t.Record.ID, s.id, host}
	if _, refused := s.runtime.refusedHosts.Load(key); refused || p.Secrets.Contains(host) {
		return sandbox.NetworkDeny
	}
	askCtx, cancel := context.WithTimeout(ctx, p.Settings.Approval.Timeout)
	defer cancel()
	verdict := approval.Verdict{Decision: approval.Ask, Reason: host + " is not in " + config.KeyNetworkAllow}
	answer, err := command.Ask(askCtx, Question{
		Command:     p.Secrets.Mask(command.Text),
		Host:        host,
		Verdict:     verdictOf(p, t.Name, verdict),
		CanRemember: !p.Config.IsSetBelowFile(config.KeyNetworkAllow),
	})
	if err != nil && askCtx.Err() == nil {
		return sandbox.NetworkDeny // there was nobody to ask
	}
	if askCtx.Err() != nil || answer != Once && answer != ForSession && answer != Always {
		s.runtime.refusedHosts.Store(key, true)
		time.AfterFunc(refusalLifetime, func() { s.runtime.refusedHosts.Delete(key) })
		return sandbox.NetworkDeny
	}
	return s.rememberHost(ctx, t, host, answer)
}

func (s *Session) rememberHost(
	ctx context.Context, t sandbox.Target, host string, answer Answer,
) sandbox.NetworkAnswer {
	// A person may take minutes to answer, and policy may have changed meanwhile.
	p, err := s.runtime.policies.Current()
	if err != nil || p.Settings.Network.Closed {
		return sandbox.NetworkDeny
	}
	switch answer {
	case ForSession:
		err = s.runtime.sandboxes.Store.GrantHost(ctx, t.Record.ID, s.id, host)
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
