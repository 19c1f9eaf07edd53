package consent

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

// A Request is a command that is to run.
type Request struct {
	Caller Caller
	Text   string
	// Dir is the call's choice of where it starts. DirUnknown is for text that is typed into a running shell.
	Dir        sandbox.DirChoice
	DirUnknown bool
	// NoInput says that nothing unexamined comes on standard input.
	NoInput bool
	// Program says that it is handed a terminal, where it may run commands that no deny rule sees.
	Program bool
	// Earlier is nil unless a person has said yes already.
	Earlier *Grant

	// spellings are other commands that do the same, and that a lasting yes covers too.
	spellings []string
	isWrite   bool
}

// A Grant is a person's yes to a command, as it was put to them.
type Grant struct {
	target sandbox.Target
	rules  []string
}

// covers reports whether the yes still holds: for no further rule, and in the same sandbox, or
// in a jail in place of this machine.
func (g *Grant) covers(t sandbox.Target, rules []string) bool {
	if g == nil {
		return false
	}
	// In a jail this rule only says why the others still apply.
	moved := g.target.Location == sandbox.Unconfined
	for _, rule := range rules {
		if !slices.Contains(g.rules, rule) && (rule != approval.Irreversible || !moved) {
			return false
		}
	}
	return t.Record.ID == g.target.Record.ID || t.Location == sandbox.Jail && g.target.Location.OnThisMachine()
}

// Approve returns a refusal unless the command may run, and a grant if a person had to be
// asked. Any decision but a plain yes is logged.
func (m *Manager) Approve(
	ctx context.Context, t sandbox.Target, session store.Session, request Request, notices *notice.List,
) (answered *Grant, err error) {
	verdict := m.Judge(t, session, request)
	var decision string
	switch {
	case verdict.Decision == approval.Allow:
		return nil, nil
	case verdict.Decision == approval.Deny:
		decision = "denied"
		err = abi.Errorf(abi.Denied, "the command is blocked: %s", verdict.Reason).
			WithHint("no approval can override this")
	case request.Earlier.covers(t, verdict.Rules):
		return nil, nil
	case request.Caller.Approved && t.Policy.Settings.Approval.AllowFlag && !needsPerson(t, request):
		decision = "approved by the caller"
	default:
		decision, err = m.ask(ctx, t, request, verdict, notices)
		answered = &Grant{t, verdict.Rules}
	}
	t.Policy.Log(logfile.Entry{
		Kind: logfile.Decision, Backend: t.Name, Session: t.Session, Command: request.Text,
		Decision: decision, Reason: verdict.Reason, Rules: verdict.Rules,
	})
	if err != nil {
		return nil, policy.Refuse(err)
	}
	return answered, nil
}

// needsPerson reports whether a caller's yes would take a program past an administrator's deny rules.
func needsPerson(t sandbox.Target, request Request) bool {
	return request.Program && len(t.Policy.Settings.Approval.Deny) > 0 && t.Policy.Config.Pinned(config.KeyDeny)
}

// ask seeks a yes, and returns the decision in the log's words.
func (m *Manager) ask(
	ctx context.Context, t sandbox.Target, request Request, verdict approval.Verdict, notices *notice.List,
) (decision string, _ error) {
	p, settings := t.Policy, t.Policy.Settings.Approval
	unapproved := func(hint string) error {
		err := abi.Errorf(abi.Denied, "the command needs approval: %s", verdict.Reason).WithHint("%s", hint)
		return errs.Mark(err, ErrUnanswered)
	}
	switch {
	case request.Caller.Ask != nil:
	case needsPerson(t, request):
		return "nobody to ask", unapproved("your administrator has set approvals.deny, so --approve will not do; " +
			"run it where a person can be asked")
	case settings.AllowFlag:
		return "nobody to ask", unapproved("there is nobody to ask; a person can run it on a terminal, " +
			"or with --approve")
	default:
		return "nobody to ask", unapproved("approvals.allow_flag turns --approve off; " +
			"run it where a person can be asked")
	}

	askCtx, cancel := context.WithTimeout(ctx, settings.Timeout)
	defer cancel()
	answer, err := request.Caller.Ask(askCtx, t, Question{
		Command:     request.Text,
		Verdict:     verdict,
		CanRemember: !settings.AllowlistPinned && !p.Secrets.Contains(request.Text),
	})
	switch {
	case ctx.Err() != nil:
		return "interrupted", ctx.Err()
	case askCtx.Err() != nil:
		return "no answer", unapproved("no answer came within approvals.timeout")
	case err != nil:
		return "no answer", unapproved("the question could not be put: " + err.Error())
	case !answer.isYes():
		return "denied by the user", abi.Errorf(abi.Denied, "the user denied the command: %s", verdict.Reason).
			WithHint("do not try it again in another form")
	}
	if err := m.remember(ctx, t, request, answer); err != nil {
		notices.Addf("the approval holds for this call only: %v", err)
		answer = Once
	}
	return "approved " + map[Answer]string{Once: "once", ForSession: "for the session", Always: "always"}[answer], nil
}

func (m *Manager) remember(ctx context.Context, t sandbox.Target, request Request, answer Answer) error {
	if answer == Once {
		return nil
	}
	var entries []string
	for _, text := range append([]string{request.Text}, request.spellings...) {
		if t.Policy.Secrets.Contains(text) {
			return errors.New("the command holds a secret")
		}
		// The spelling that was put to the person needs no second look.
		entry, spelling := approval.AllowlistEntry(text), request
		spelling.Text = text
		if len(entries) == 0 || m.Judge(t, store.Session{Approved: entries}, spelling).Decision == approval.Ask {
			entries = append(entries, entry)
		}
	}
	if answer == ForSession {
		return m.Sandboxes.Store.UpdateSession(ctx, t.Record.ID, t.Session, func(session *store.Session) {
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
