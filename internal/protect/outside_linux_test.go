package protect

import (
	"strings"
	"testing"
)

func TestWhatIsWrittenUnderGuardIsNotTheUsers(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	w := p.watch()
	notices, err := Guard(p.scope, func() error {
		p.user("hook .git/hooks/pre-commit; poison .git/config; echo plain >plain")
		return nil
	})
	if err != nil || !strings.Contains(strings.Join(notices, "\n"), "pre-commit") {
		t.Errorf("got %q, %v", notices, err)
	}
	p.run(w, "true")
	p.wantFile("plain", "plain\n")
	if p.payloadRuns("git status; commit") {
		t.Error("the payload ran")
	}

	p.user("hook .git/hooks/pre-commit") // the control
	p.run(w, "true")
	if !p.payloadRuns("commit") {
		t.Error("the user's own hook did not run")
	}
}
