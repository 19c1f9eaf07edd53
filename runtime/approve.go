package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/journal"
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

// A Question asks a person whether a dangerous command may run.
type Question struct {
	// Command has its secrets masked, but is otherwise untrusted text.
	Command string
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

// Check says what [Session.Exec] would decide about a command, and runs nothing. Only
// the command's Text and Backend matter.
func (s *Session) Check(command Command) (Verdict, error) {
	p, err := s.runtime.current()
	if err != nil {
		return Verdict{}, err
	}
	t, err := p.choose(config.Call{Backend: command.Backend})
	if err == nil {
		err = s.runtime.locate(t, s.id)
	}
	if errors.As(err, new(refusal)) {
		return Verdict{Decision: approval.Deny.String(), Reason: p.printable(err.Error()), Rules: []string{}, Backend: command.Backend}, nil
	} else if err != nil {
		return Verdict{}, p.report(err)
	}
	session, _ := s.runtime.store.Session(t.record.ID, s.id) // one that cannot be read has approved nothing
	return t.verdict(s.runtime.judge(t, session, command.Text)), nil
}

func (r *Runtime) judge(t *target, session store.Session, text string) approval.Verdict {
	return approval.Policy{
		Deny:       t.config.Strings("approvals.deny"),
		Allowlist:  slices.Concat(t.config.Strings("command_allowlist"), session.Approved),
		Off:        t.config.String("approvals.mode") == "off",
		SkipGuards: t.flags.SkipContainerGuards,
		Home:       t.config.UserHome(),
		Protected:  r.guardedDirs(t.policy),
	}.Check(text)
}

func (t *target) verdict(v approval.Verdict) Verdict {
	return Verdict{Decision: v.Decision.String(), Reason: t.printable(v.Reason), Rules: append([]string{}, v.Rules...), Backend: t.name}
}

// A consent is a person's yes to a command, as it was put to them.
type consent struct {
	target *target
	rules  []string
}

// covers reports whether the yes still holds: for no further rule, and in the same sandbox, or
// in a jail in place of this machine.
func (c *consent) covers(t *target, rules []string) bool {
	if c == nil || slices.ContainsFunc(rules, func(rule string) bool { return !slices.Contains(c.rules, rule) }) {
		return false
	}
	return t.record.ID == c.target.record.ID || t.confined && c.target.onThisMachine()
}

// approve returns a refusal unless the command may run, and a consent if a person had to be
// asked. granted is their earlier one, if any. Any decision but a plain yes is logged.
func (e *execution) approve(ctx context.Context, session store.Session, granted *consent) (*consent, error) {
	t := e.target
	verdict := e.runtime.judge(t, session, e.command.Text)
	if verdict.Decision == approval.Allow || verdict.Decision == approval.Ask && granted.covers(t, verdict.Rules) {
		return nil, nil
	}
	var (
		decision string
		answered *consent
		err      error
	)
	switch {
	case verdict.Decision == approval.Deny:
		decision = "denied"
		err = abi.Errorf(abi.Denied, "the command is blocked: %s", verdict.Reason).WithHint("no approval can override this")
	case e.command.Approved && t.config.Bool("approvals.allow_flag"):
		decision = "approved by the caller"
	default:
		decision, err = e.ask(ctx, verdict)
		answered = &consent{t, verdict.Rules}
	}
	e.log(journal.Entry{Kind: journal.Decision, Decision: decision, Reason: verdict.Reason, Rules: verdict.Rules})
	if err != nil {
		return nil, refusal{err}
	}
	return answered, nil
}

// ask seeks a yes, and returns the decision in the log's words.
func (e *execution) ask(ctx context.Context, verdict approval.Verdict) (decision string, _ error) {
	t, text := e.target, e.command.Text
	unapproved := abi.Errorf(abi.Denied, "the command needs approval: %s", verdict.Reason)
	switch {
	case e.command.Ask != nil:
	case !t.config.Bool("approvals.allow_flag"):
		return "nobody to ask", unapproved.WithHint("approvals.allow_flag turns --approve off; run it where a person can be asked")
	default:
		return "nobody to ask", unapproved.WithHint("there is nobody to ask; a person can run it on a terminal, or with --approve")
	}

	allowlist, _ := t.config.Get("command_allowlist")
	question := Question{Command: t.secrets.Redact(text), Verdict: t.verdict(verdict), CanRemember: !allowlist.Pinned && !t.secrets.Contains(text)}
	askCtx, cancel := context.WithTimeout(ctx, t.config.Duration("approvals.timeout"))
	defer cancel()
	answer, err := e.command.Ask(askCtx, question)
	switch {
	case ctx.Err() != nil:
		return "interrupted", ctx.Err()
	case askCtx.Err() != nil:
		return "no answer", unapproved.WithHint("no answer came within approvals.timeout")
	case err != nil:
		return "no answer", unapproved.WithHint("the question could not be put: %v", err)
	case answer != Once && answer != ForSession && answer != Always:
		return "denied by the user", abi.Errorf(abi.Denied, "the user denied the command: %s", verdict.Reason).WithHint("do not try it again in another form")
	}
	if err := e.remember(ctx, answer); err != nil {
		t.notices = append(t.notices, fmt.Sprintf("the approval holds for this call only: %v", err))
		answer = Once
	}
	return "approved " + map[Answer]string{Once: "once", ForSession: "for the session", Always: "always"}[answer], nil
}

func (e *execution) remember(ctx context.Context, answer Answer) error {
	t, entry := e.target, approval.AllowlistEntry(e.command.Text)
	switch {
	case answer == Once:
		return nil
	case t.secrets.Contains(e.command.Text):
		return errors.New("the command holds a secret")
	case answer == Always:
		return t.config.Append("command_allowlist", entry)
	}
	return e.runtime.store.UpdateSession(ctx, t.record.ID, e.id, func(session *store.Session) {
		session.Approved = append(session.Approved, entry)
	})
}
