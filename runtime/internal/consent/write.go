package consent

import (
	"context"
	"fmt"

	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// ApproveWrite puts to approval the strictest of the commands that stand for a write. It reports whether
// a person was asked.
func (m *Manager) ApproveWrite(
	ctx context.Context, t sandbox.Target, commands []string, caller Caller, notices *notice.List,
) (asked bool, _ error) {
	session, err := m.Sandboxes.LoadSession(t, notices)
	if err != nil {
		return false, err
	}
	request := Request{Caller: caller, spellings: commands, isWrite: true}
	strictest := approval.Allow
	for _, command := range commands {
		spelling := request
		spelling.Text = command
		if decision := m.Judge(t, session, spelling).Decision; decision < strictest {
			strictest, request = decision, spelling
		}
	}
	if strictest == approval.Allow {
		return false, nil
	}
	answered, err := m.Approve(ctx, t, session, request, notices)
	if err != nil {
		return false, fmt.Errorf("this write counts as `%s`, and %w", request.Text, err)
	}
	if answered == nil {
		return false, nil
	}
	return true, m.checkStillAllowed(t, "the write", request.Text)
}
