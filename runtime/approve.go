package runtime

import (
	"context"
	"errors"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/queue"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// A Verdict is what policy makes of a command.
type Verdict struct {
	// Decision is "allow", "ask" or "deny".
	Decision string `json:"decision"`
	Reason   string `json:"reason"`
	// Rules are the ids of the rules that matched, strictest first.
	Rules   []string `json:"rules"`
	Backend string   `json:"backend"`
}

// A Question asks a person whether a dangerous command may run, or whether a running one may
// reach a host.
type Question struct {
	// Command has its secrets masked, but is otherwise untrusted text.
	Command string
	// Host is set if the question is about that name, on ports 80 and 443. A yes then covers the
	// name and not the command, and [Always] adds it to terminal.network_allow.
	Host string
	Verdict
	// CanRemember is false if [Always] would not last: the allowlist is the
	// administrator's, or the command holds a secret.
	CanRemember bool
}

// An Answer is a person's reply to a [Question].
type Answer int

// The answers. A yes covers that exact command and no other.
const (
	Deny       = Answer(consent.Deny)
	Once       = Answer(consent.Once)
	ForSession = Answer(consent.ForSession)
	Always     = Answer(consent.Always) // adds it to command_allowlist
)

// An Asker puts a question to a person. It must give up when its context is done.
type Asker func(context.Context, Question) (Answer, error)

// ErrNeedsApproval is matched by the error for a command, or a write, that nobody said yes or no to.
var ErrNeedsApproval = consent.ErrUnanswered

// ErrNobodyToAsk is what an [Asker]'s error matches if no person saw the question. As with no Asker, the
// question then waits in [Runtime.Questions], if approvals.queue is set or a dashboard is open.
var ErrNobodyToAsk = consent.ErrNobodyToAsk

// ErrNoQuestion is matched by the error for answering a question that does not wait.
var ErrNoQuestion = queue.ErrGone

// A WaitingQuestion is one that its caller could not put to anybody.
type WaitingQuestion = queue.Question

// A Reply answers a [WaitingQuestion].
type Reply = queue.Reply

// Questions lists and answers what waits in any process of the profile. Never offer it to a model.
func (r *Runtime) Questions() queue.Queue { return r.consent.Queue() }

// OnWait returns a context whose calls tell how to answer a question when it starts to wait, and "" when it stops.
func OnWait(ctx context.Context, tell func(string)) context.Context { return consent.OnWait(ctx, tell) }

// Check says what [Session.Exec] would decide about a command, and runs nothing. It does not read
// the command's Stdin. In a jail it may take a checkpoint, to learn what that holds.
func (s *Session) Check(command Command) (verdict Verdict, _ error) {
	r := s.runtime
	err := r.call(context.Background(), func(ctx context.Context, p *policy.Policy) error {
		call := config.Call{Backend: command.Backend, Cwd: command.Cwd, Agent: s.agent}
		choice, t, err := r.locate(p, call, s.id, nil)
		if err == nil {
			err = choice.CheckNetwork(nil)
		}
		if errors.Is(err, policy.ErrRefused) {
			verdict = verdictOf(p, command.Backend, approval.Verdict{Decision: approval.Deny, Reason: err.Error()})
			return nil
		} else if err != nil {
			return err
		}
		session, _ := r.sandboxes.LoadSession(t, nil) // one that cannot be read has approved nothing
		request := command.request()
		request.Caller.Coverage = r.changes.Prepare(ctx, changes.Work{}, nil).Coverage(t)
		verdict = verdictOf(p, t.Name, r.consent.Judge(t, session, request))
		return nil
	})
	return verdict, err
}

func verdictOf(p *policy.Policy, backend string, v approval.Verdict) Verdict {
	rules := append([]string{}, v.Rules...)
	return Verdict{Decision: v.Decision.String(), Reason: p.Printable(v.Reason), Rules: rules, Backend: backend}
}

// askerOf lets package consent put its questions through ask, which may be nil.
func askerOf(ask Asker) consent.Asker {
	if ask == nil {
		return nil
	}
	return func(ctx context.Context, t sandbox.Target, q consent.Question) (consent.Answer, error) {
		answer, err := ask(ctx, Question{
			Command:     t.Policy.Secrets.Mask(q.Command),
			Host:        q.Host,
			Verdict:     verdictOf(t.Policy, t.Name, q.Verdict),
			CanRemember: q.CanRemember,
		})
		return consent.Answer(answer), err
	}
}
