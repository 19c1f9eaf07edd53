package consent

import (
	"context"
	"errors"
	"slices"
	"strings"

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
	// mayBePassword keeps the text out of the log, unless it looks like a command that a rule is for.
	mayBePassword bool
	// startDir is where Dir leads, if that is known and matters.
	startDir string
}

// A Grant is a person's yes to a command, as it was put to them.
type Grant struct {
	target   sandbox.Target
	startDir string
	verdict  approval.Verdict
}

// covers reports whether the yes still holds: for no further rule, and in the same sandbox and
// directory with the same loss, or in a jail in place of this machine.
func (g *Grant) covers(t sandbox.Target, startDir string, verdict approval.Verdict) bool {
	if g == nil {
		return false
	}
	// In a jail this rule only says why the others still apply.
	moved := g.target.Location == sandbox.Unconfined
	for _, rule := range verdict.Rules {
		if !slices.Contains(g.verdict.Rules, rule) && (rule != approval.Irreversible || !moved) {
			return false
		}
	}
	if t.Record.ID == g.target.Record.ID {
		// Another command may have moved the session, or changed a variable or a link.
		namesLoss := slices.Contains(verdict.Rules, approval.Irreversible)
		return startDir == g.startDir && (!namesLoss || verdict.Reason == g.verdict.Reason)
	}
	return t.Location == sandbox.Jail && g.target.Location.OnThisMachine()
}

// Approve returns a refusal unless the command may run, and a grant if a person had to be
// asked. A decision is logged unless no rule asked for one.
func (m *Manager) Approve(
	ctx context.Context, t sandbox.Target, session store.Session, request Request, notices *notice.List,
) (answered *Grant, err error) {
	verdict := m.Judge(t, session, request)
	if verdict.Decision == approval.Allow && (!verdict.IsByAllowlist() || request.Earlier != nil) {
		return nil, nil
	}
	if !request.DirUnknown && !request.isWrite {
		request.startDir = t.StartDir(request.Dir, string(session.Shell.Dir), nil).Dir
	}
	var decision, by string
	switch {
	case verdict.Decision == approval.Allow:
		decision, by = "approved earlier", config.KeyAllowlist
		if slices.Contains(session.Approved, approval.AllowlistEntry(request.Text)) {
			by, verdict.Reason = "an answer for the session", ""
		}
	case verdict.Decision == approval.Deny:
		decision = "denied"
		err = abi.Errorf(abi.Denied, "the command is blocked: %s", verdict.Reason).
			WithHint("no approval can override this")
	case request.Earlier.covers(t, request.startDir, verdict):
		return nil, nil
	case request.Caller.Approved && takesCallersYes(t.Policy, request):
		decision = "approved by the caller"
	default:
		decision, by, err = m.ask(ctx, t, request, verdict, notices)
		answered = &Grant{t, request.startDir, verdict}
	}
	entry := logfile.Entry{
		Kind: logfile.Decision, Backend: t.Name, Session: t.Session, Command: request.Text,
		Decision: decision, By: by, Reason: verdict.Reason, Rules: verdict.Rules,
	}
	if request.mayBePassword && verdict.IsOnlyDoubt() {
		entry.Command, entry.Reason = "[not shown]", ""
	}
	t.Policy.Log(entry)
	if err != nil {
		return nil, policy.Refuse(err)
	}
	return answered, nil
}

// takesCallersYes reports whether a program's word will do for a person's.
func takesCallersYes(p *policy.Policy, request Request) bool {
	return p.Settings.Approval.AllowFlag && !needsPerson(p, request)
}

// needsPerson reports whether a caller's yes would take a program past an administrator's deny rules.
func needsPerson(p *policy.Policy, request Request) bool {
	return request.Program && len(p.Settings.Approval.Deny) > 0 && p.Config.Pinned(config.KeyDeny)
}

// ask seeks a yes. It returns the decision in the log's words, and who made it.
func (m *Manager) ask(
	ctx context.Context, t sandbox.Target, request Request, verdict approval.Verdict, notices *notice.List,
) (decision, by string, _ error) {
	p, settings := t.Policy, t.Policy.Settings.Approval
	unapproved := func(hint string) error {
		err := abi.Errorf(abi.Denied, "the command needs approval: %s", verdict.Reason).WithHint("%s", hint)
		return errs.Mark(err, ErrUnanswered)
	}
	// A command can write a project's .env, and so choose what is masked.
	if shellSyntaxIn(p.Secrets.Mask(request.Text)) != shellSyntaxIn(request.Text) {
		return "cannot be shown", "", unapproved("a secret in it has spaces or shell syntax, so with that masked " +
			"nobody could tell what it does; read the secret from a variable or a file")
	}
	askCtx, cancel := context.WithTimeout(ctx, settings.Timeout)
	defer cancel()
	got, err := m.put(askCtx, t, request, Question{
		Command:     request.Text,
		Verdict:     verdict,
		CanRemember: !settings.AllowlistPinned && !p.Secrets.Contains(request.Text),
	})
	switch {
	case ctx.Err() != nil:
		return "interrupted", "", ctx.Err()
	case errors.Is(err, ErrNobodyToAsk):
		return "nobody to ask", "", unapproved(hintWithNobody(p, request, err))
	case askCtx.Err() != nil && got.waited:
		return "no answer", "", unapproved("no answer came within approvals.timeout; while a question waits, " +
			"a person can answer it in the dashboard or with `" + approvalsCommand(p) + "`")
	case askCtx.Err() != nil:
		return "no answer", "", unapproved("no answer came within approvals.timeout")
	case err != nil && got.waited:
		return "no answer", "", unapproved(err.Error())
	case err != nil:
		return "no answer", "", unapproved("the question could not be put: " + err.Error())
	case !got.answer.isYes():
		return got.answer.decision(), got.by, abi.Errorf(abi.Denied, "the user denied the command: %s", verdict.Reason).
			WithHint("do not try it again in another form")
	}
	if err := m.remember(ctx, t, request, got.answer); err != nil {
		notices.Addf("the approval holds for this call only: %v", err)
		got.answer = Once
	}
	return got.answer.decision(), got.by, nil
}

// shellSyntaxIn returns the characters of text that can make more of it than one plain word.
func shellSyntaxIn(text string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(" \t\n;&|<>(){}$`'\"\\*", r) {
			return r
		}
		return -1
	}, text)
}

// hintWithNobody says how else a yes can be had. cause is the caller's reason for asking nobody.
func hintWithNobody(p *policy.Policy, request Request, cause error) (hint string) {
	switch {
	case request.Caller.Ask != nil:
		hint = cause.Error()
	case needsPerson(p, request):
		hint = "your administrator has set approvals.deny, so --approve will not do; run it where a person can be asked"
	case p.Settings.Approval.AllowFlag:
		hint = "there is nobody to ask; a person can run it on a terminal, or with --approve"
	default:
		hint = "approvals.allow_flag turns --approve off; run it where a person can be asked"
	}
	if p.Settings.Approval.QueueForbidden {
		return hint
	}
	return hint + "; questions wait for a person while a dashboard is open, or with approvals.queue"
}

// checkStillAllowed is for what does not start again after an answer. A person may take minutes to give one,
// and policy may have changed meanwhile.
func (m *Manager) checkStillAllowed(t sandbox.Target, what, command string) error {
	p, err := m.Policies.Current()
	if err != nil {
		return err
	}
	choice, err := p.Choose(config.Call{Backend: t.Name}, nil)
	if err != nil {
		return err
	}
	if verdict := choice.Policy.Approval(t.Flags, nil).Check(command); verdict.Decision == approval.Deny {
		return policy.Refuse(abi.Errorf(abi.Denied, "%s is now blocked: %s", what, verdict.Reason))
	}
	return nil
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
