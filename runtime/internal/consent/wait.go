package consent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/queue"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// Queue returns the profile's waiting questions. They can be denied even while the configuration is broken.
func (m *Manager) Queue() queue.Queue { return queueOf(m.Policies.CurrentOrLast()) }

func queueOf(p *policy.Policy) queue.Queue { return queue.Queue(p.Dirs.State("questions")) }

// mayWait reports whether a question that its caller cannot put to anybody waits.
func mayWait(p *policy.Policy) bool {
	settings := p.Settings.Approval
	return settings.Queue || !settings.QueueForbidden && queueOf(p).IsWatched()
}

// A response is an answer, and who gave it.
type response struct {
	answer Answer
	by     string
	waited bool
}

// put is the way of every question: to the caller's own person, or failing that to the queue. ctx has a deadline.
func (m *Manager) put(ctx context.Context, t sandbox.Target, request Request, q Question) (response, error) {
	answer, err := Deny, ErrNobodyToAsk
	if request.Caller.Ask != nil {
		answer, err = request.Caller.Ask(ctx, t, q)
	}
	if errors.Is(err, ErrNobodyToAsk) && ctx.Err() == nil && mayWait(m.Policies.CurrentOrLast()) {
		return m.wait(ctx, t, request, q)
	}
	return response{answer: answer, by: "the caller's prompt"}, err
}

var answersByName = map[string]Answer{"once": Once, "session": ForSession, "always": Always, "deny": Deny}

func (m *Manager) wait(ctx context.Context, t sandbox.Target, request Request, q Question) (response, error) {
	ctx, withdraw := context.WithCancelCause(ctx)
	defer withdraw(nil)
	go m.withdrawOnceClosed(ctx, withdraw)

	tell, ok := ctx.Value(onWaitKey{}).(func(string))
	if !ok {
		tell = func(string) {}
	}
	defer tell("")
	waiting := waitingQuestion(t, request, q)
	waiting.Expires, _ = ctx.Deadline()
	announce := func(id string) {
		text := t.Policy.Printable(howToAnswer(t.Policy, id, q))
		tell(text)
		// It would spoil a running program's screen, so a dashboard is enough.
		if !request.Program || q.Host == "" || !queueOf(t.Policy).IsWatched() {
			t.Policy.Info(text)
		}
	}
	check := func(reply queue.Reply) error { return m.checkReply(waiting, request, reply) }
	reply, err := queueOf(t.Policy).Ask(ctx, waiting, announce, check)
	return response{answer: answersByName[reply.Answer], by: reply.By, waited: true}, err
}

// closedGrace keeps a question that a page shows from being lost when its server stalls on a busy machine.
const closedGrace = 30 * time.Second

// withdrawOnceClosed ends a wait that nobody is there for any more. It looks twice, since settings that are
// being saved read as empty for a moment.
func (m *Manager) withdrawOnceClosed(ctx context.Context, withdraw context.CancelCauseFunc) {
	var before error
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		now := checkStillOpen(m.Policies.CurrentOrLast())
		if before != nil && now != nil {
			withdraw(now)
		}
		before = now
	}
}

func checkStillOpen(p *policy.Policy) error {
	switch settings := p.Settings.Approval; {
	case settings.QueueForbidden:
		return errors.New("no answer came, and now your administrator has turned approvals.queue off")
	case !settings.Queue && !queueOf(p).WatchedWithin(closedGrace):
		return errors.New("no answer came, and now no dashboard is open and approvals.queue is off")
	}
	return nil
}

func waitingQuestion(t sandbox.Target, request Request, q Question) queue.Question {
	p, mask := t.Policy, t.Policy.Secrets.Mask
	waiting := queue.Question{
		Kind: "command", Command: mask(q.Command), Host: q.Host,
		Reason: p.Printable(q.Verdict.Reason), Rules: append([]string{}, q.Verdict.Rules...),
		Backend: t.Name, Session: mask(t.Session), Project: mask(p.Dirs.Workspace()), Cwd: mask(request.startDir),
		Asked: time.Now(), Answers: []string{"once", "session", "deny"},
		NeedsTerminal: q.Host == "" && !takesCallersYes(p, request),
	}
	if q.CanRemember {
		waiting.Answers = []string{"once", "session", "always", "deny"}
	}
	switch {
	case q.Host != "":
		waiting.Kind = "host"
	case request.isWrite:
		waiting.Kind = "write"
	case request.DirUnknown:
		waiting.Kind = "keys"
	}
	return waiting
}

// checkReply holds a reply to the policy of the moment. Where --approve is no answer, neither is a yes that the
// same program could give through the queue.
func (m *Manager) checkReply(waiting queue.Question, request Request, reply queue.Reply) error {
	if !slices.Contains(waiting.Answers, reply.Answer) {
		return abi.Errorf(abi.Denied, "this question does not take the answer %.40q", reply.Answer).
			WithHint("give one of: %s", strings.Join(waiting.Answers, ", "))
	}
	p := m.Policies.CurrentOrLast()
	switch {
	case !answersByName[reply.Answer].isYes():
	case p.Settings.Approval.QueueForbidden:
		return abi.Errorf(abi.Denied, "your administrator has turned approvals.queue off").
			WithHint("run the command where a person can be asked")
	case waiting.Host == "" && !reply.OnTerminal && !takesCallersYes(p, request):
		return abi.Errorf(abi.Denied, "--approve would not do for this command, so a yes must be typed on a terminal").
			WithHint("run `%s allow %s` on one", approvalsCommand(p), waiting.ID)
	}
	return nil
}

func howToAnswer(p *policy.Policy, id string, q Question) string {
	return fmt.Sprintf("waiting up to %.0f s for approval (%s); a person can answer in the dashboard, "+
		"or read the question with `%s list` and then allow or deny %s",
		p.Settings.Approval.Timeout.Seconds(), q.Verdict.Reason, approvalsCommand(p), id)
}

func approvalsCommand(p *policy.Policy) string {
	if p.Dirs.MainProfile() != p.Dirs.Profile {
		return "hermbox --profile " + filepath.Base(p.Dirs.Profile) + " approvals"
	}
	return "hermbox approvals"
}

type onWaitKey struct{}

// OnWait returns a context under which a question that starts to wait calls tell with how to answer it, and
// with "" when it stops.
func OnWait(ctx context.Context, tell func(text string)) context.Context {
	return context.WithValue(ctx, onWaitKey{}, tell)
}
