package httpapi

import (
	"context"
	"testing"

	"github.com/hermbox/hermbox/runtime"
)

func TestActivitySaysWhoApproved(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.Configure("command_allowlist: ['rm -rf listed']")
	agent, _ := f.otherAgent()
	ask := func(context.Context, runtime.Question) (runtime.Answer, error) { return runtime.ForSession, nil }
	for _, step := range []struct{ command, want string }{
		{"true", ""},
		{"rm -rf listed", "approved earlier by command_allowlist"},
		{"rm -rf build", "approved for the session by the caller's prompt"},
		{"rm -rf build", "approved earlier by an answer for the session"},
	} {
		must(agent.Session("").Exec(t.Context(), runtime.Command{Text: step.command, Ask: ask}))
		var got string
		for _, approval := range get[[]runtime.Activity](f, "/v1/activity?limit=1")[0].Approvals {
			got += approval.Decision + " by " + approval.By
		}
		if got != step.want {
			t.Errorf("%s was %q, want %q", step.command, got, step.want)
		}
	}
}
