package tests

import (
	"testing"
	"time"

	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/console"
)

func TestUndoCoversWhatIsTypedIntoAJob(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	shell := runtime.Command{Text: "PS1='ready> ' bash --norc", Background: true, Terminal: true, Approved: true}
	job := must(u.rt.Session("agent").Exec(t.Context(), shell)).Job
	must(u.rt.JobScreen(t.Context(), job, console.Wait{Until: "ready>", Timeout: time.Minute}))
	must(u.rt.SendToJob(t.Context(), job, runtime.Typing{
		Keys: console.Keys{Text: "rm -rf src; echo $((6 * 7))nd", Enter: true},
		Wait: console.Wait{Until: "42nd", Timeout: time.Minute},
	}))
	u.holds("src/a", "(none)")
	u.cannotUndo(runtime.ChangeQuery{Session: "other"}, "of this session's")
	u.undoes(runtime.ChangeQuery{Session: "agent"})
	u.holds("src/a", "a\n")
}
