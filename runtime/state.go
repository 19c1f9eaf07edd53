package runtime

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

func (e *execution) loadState() (store.Session, error) {
	t := e.target
	session, err := e.runtime.store.Session(t.record.ID, e.id)
	if errors.Is(err, statefile.ErrDamaged) {
		t.notices = append(t.notices, fmt.Sprintf("the session starts afresh, because %v", err))
		err = nil
	}
	e.result.Cwd = string(session.Shell.Dir)
	return session, err
}

// saveState records what a command did to its session. runErr is the shell's error,
// which it explains or passes on.
func (e *execution) saveState(ctx context.Context, before shell.State, s start, outcome shell.Outcome, runErr error) error {
	t, change, dir := e.target, outcome.Change, before.Dir
	gone, isGone := errors.AsType[*shell.DirGoneError](runErr)
	switch {
	case isGone && s.from != "":
		return abi.Errorf(abi.Invalid, "%v", gone).WithHint("it comes from %s; create it or choose another", s.from)
	case isGone:
		dir = shell.Bytes(gone.Nearest)
		runErr = abi.Errorf(abi.Invalid, "%v", gone).WithHint("the session is now in %q; run the command again if that will do", gone.Nearest)
	case change != nil && t.stateHoldsSecret(change.Dir):
		t.notices = append(t.notices, "the new directory was not kept: its name holds a secret")
	case change != nil && (!s.visit || change.Moved):
		dir = shell.Bytes(path.Clean(change.Dir))
	}
	if dir == "" {
		// Even a session whose first command was killed must be there to be closed.
		dir = shell.Bytes(s.dir)
	}
	e.result.Cwd = string(dir)
	if s.visit && runErr == nil && !e.command.Background {
		ended := s.dir
		if change != nil {
			ended = path.Clean(change.Dir)
		}
		if ended != e.result.Cwd {
			e.result.EndedIn = ended
		}
	}

	if dir != "" && dir == before.Dir && (change == nil || change.Empty()) {
		e.runtime.store.TouchSession(t.record.ID, e.id)
		return runErr
	}
	err := e.runtime.store.UpdateSession(ctx, t.record.ID, e.id, func(session *store.Session) {
		session.ID = shell.Bytes(t.secrets.Redact(e.id)) // it is only shown; the file's name is a hash of the real one
		if change != nil {
			var notices []string
			session.Shell, notices = change.Apply(session.Shell, t.stateHoldsSecret)
			t.notices = append(t.notices, notices...)
		}
		if dir != before.Dir || session.Shell.Dir == "" {
			session.Shell.Dir = dir
		}
	})
	if err != nil {
		t.notices = append(t.notices, fmt.Sprintf("the session's state was not saved: %v", err))
	}
	return runErr
}
