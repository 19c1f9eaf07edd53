package consent

import (
	"context"
	"errors"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// ApproveKeys is [Manager.Approve] for the commands that keys would run on a job's terminal. It returns
// what they leave unfinished.
func (m *Manager) ApproveKeys(
	ctx context.Context, t sandbox.Target, typing approval.Typing, caller Caller,
) (approval.Unfinished, error) {
	typed := t.Policy.Approval(t.Flags, nil).ReadKeys(typing)
	if typed.Command == "" {
		return typed.Left, nil
	}
	session, err := m.Sandboxes.LoadSession(t, nil)
	if err != nil {
		return typed.Left, err
	}
	request := Request{
		Caller: caller, Text: typed.Command, DirUnknown: true, NoInput: true, mayBePassword: typed.Relayed,
	}
	answered, err := m.Approve(ctx, t, session, request, nil)
	if answered != nil {
		return typed.Left, m.checkStillAllowed(t, "the line", typed.Command)
	}
	if typed.Edited && errors.Is(err, ErrUnanswered) {
		err = abi.Errorf(abi.Denied, "the line needs approval: it comes from the shell's history, or was edited "+
			"with keys whose effect cannot be checked").WithHint("send <Ctrl-C>, and then the whole line as text")
		err = policy.Refuse(errs.Mark(err, ErrUnanswered))
	}
	return typed.Left, err
}
