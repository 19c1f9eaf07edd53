package runtime

import (
	"context"
	"errors"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/store"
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
	Deny Answer = iota
	Once
	ForSession
	Always // adds it to command_allowlist
)

// An Asker puts a question to a person. It must give up when its context is done.
type Asker func(context.Context, Question) (Answer, error)

// ErrNeedsApproval is matched by the error for a command, or a write, that nobody said yes or no to.
var ErrNeedsApproval = errors.New("approval is needed")

// Check says what [Session.Exec] would decide about a command, and runs nothing. Only
// the command's Text and Backend matter.
func (s *Session) Check(command Command) (Verdict, error) {
	return fromPolicy(s.runtime, func(p *policy.Policy) (Verdict, error) {
		choice, t, err := s.runtime.locate(p, config.Call{Backend: command.Backend}, s.id, nil)
		if err == nil {
			err = choice.CheckNetwork(nil)
		}
		if errors.Is(err, policy.ErrRefused) {
			return verdictOf(p, command.Backend, approval.Verdict{Decision: approval.Deny, Reason: err.Error()}), nil
		} else if err != nil {
			return Verdict{}, err
		}
		session, _ := s.runtime.sandboxes.LoadSession(t, nil) // one that cannot be read has approved nothing
		return verdictOf(p, t.Name, t.Policy.Judge(command.Text, t.Flags, session.Approved)), nil
	})
}

func verdictOf(p *policy.Policy, backend string, v approval.Verdict) Verdict {
	rules := append([]string{}, v.Rules...)
	return Verdict{Decision: v.Decision.String(), Reason: p.Printable(v.Reason), Rules: rules, Backend: backend}
}

// An approvalRequest is a command, and its caller's ways of getting a yes.
type approvalRequest struct {
	text string
	// spellings are other commands that do the same, and that a lasting yes covers too.
	spellings []string
	approved  bool
	ask       Asker
	earlier   *consent // nil unless a person has said yes already
}

// A consent is a person's yes to a command, as it was put to them.
type consent struct {
	target sandbox.Target
	rules  []string
}

// covers reports whether the yes still holds: for no further rule, and in the same sandbox, or
// in a jail in place of this machine.
func (c *consent) covers(t sandbox.Target, rules []string) bool {
	if c == nil || slices.ContainsFunc(rules, func(rule string) bool { return !slices.Contains(c.rules, rule) }) {
		return false
	}
	return t.Record.ID == c.target.Record.ID || t.Location == sandbox.Jail && c.target.Location.OnThisMachine()
}

// approve returns a refusal unless the command may run, and a consent if a person had to be
// asked. Any decision but a plain yes is logged.
func (s *Session) approve(
	ctx context.Context, t sandbox.Target, session store.Session, request approvalRequest, notices *notice.List,
) (answered *consent, err error) {
	verdict := t.Policy.Judge(request.text, t.Flags, session.Approved)
	var decision string
	switch {
	case verdict.Decision == approval.Allow:
		return nil, nil
	case verdict.Decision == approval.Deny:
		decision = "denied"
		err = abi.Errorf(abi.Denied, "the command is blocked: %s", verdict.Reason).
			WithHint("no approval can override this")
	case request.earlier.covers(t, verdict.Rules):
		return nil, nil
	case request.approved && t.Policy.Settings.Approval.AllowFlag:
		decision = "approved by the caller"
	default:
		decision, err = s.ask(ctx, t, request, verdict, notices)
		answered = &consent{t, verdict.Rules}
	}
	t.Policy.Log(logfile.Entry{
		Kind: logfile.Decision, Backend: t.Name, Session: s.id, Command: request.text,
		Decision: decision, Reason: verdict.Reason, Rules: verdict.Rules,
	})
	if err != nil {
		return nil, policy.Refuse(err)
	}
	return answered, nil
}

// ask seeks a yes, and returns the decision in the log's words.
func (s *Session) ask(
	ctx context.Context, t sandbox.Target, request approvalRequest, verdict approval.Verdict, notices *notice.List,
) (decision string, _ error) {
	p, settings := t.Policy, t.Policy.Settings.Approval
	unapproved := func(hint string) error {
		err := abi.Errorf(abi.Denied, "the command needs approval: %s", verdict.Reason).WithHint("%s", hint)
		return errs.Mark(err, ErrNeedsApproval)
	}
	switch {
	case request.ask != nil:
	case settings.AllowFlag:
		return "nobody to ask", unapproved("there is nobody to ask; a person can run it on a terminal, " +
			"or with --approve")
	default:
		return "nobody to ask", unapproved("approvals.allow_flag turns --approve off; " +
			"run it where a person can be asked")
	}

	askCtx, cancel := context.WithTimeout(ctx, settings.Timeout)
	defer cancel()
	answer, err := request.ask(askCtx, Question{
		Command:     p.Secrets.Mask(request.text),
		Verdict:     verdictOf(p, t.Name, verdict),
		CanRemember: !settings.AllowlistPinned && !p.Secrets.Contains(request.text),
	})
	switch {
	case ctx.Err() != nil:
		return "interrupted", ctx.Err()
	case askCtx.Err() != nil:
		return "no answer", unapproved("no answer came within approvals.timeout")
	case err != nil:
		return "no answer", unapproved("the question could not be put: " + err.Error())
	case answer != Once && answer != ForSession && answer != Always:
		return "denied by the user", abi.Errorf(abi.Denied, "the user denied the command: %s", verdict.Reason).
			WithHint("do not try it again in another form")
	}
	if err := s.remember(ctx, t, request, answer); err != nil {
		notices.Addf("the approval holds for this call only: %v", err)
		answer = Once
	}
	return "approved " + map[Answer]string{Once: "once", ForSession: "for the session", Always: "always"}[answer], nil
}

func (s *Session) remember(ctx context.Context, t sandbox.Target, request approvalRequest, answer Answer) error {
	if answer == Once {
		return nil
	}
	var entries []string
	for _, text := range append([]string{request.text}, request.spellings...) {
		if t.Policy.Secrets.Contains(text) {
			return errors.New("the command holds a secret")
		}
		entry := approval.AllowlistEntry(text)
		if t.Policy.Judge(text, t.Flags, entries).Decision == approval.Ask {
			entries = append(entries, entry)
		}
	}
	if answer == ForSession {
		return s.runtime.sandboxes.Store.UpdateSession(ctx, t.Record.ID, s.id, func(session *store.Session) {
			session.Approved = append(session.Approved, entries...)
		})
	}
	for _, entry := range entries {
		if err := t.Policy.Config.Append(config.KeyAllowlist, entry); err != nil {
			return err
		}
	}
	return nil
}
