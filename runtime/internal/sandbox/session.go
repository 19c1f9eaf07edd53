package sandbox

import (
	"cmp"
	"context"
	"errors"
	"path"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// LoadSession returns the record of the target's session, which is empty before its first command.
func (m *Manager) LoadSession(t Target, notices *notice.List) (store.Session, error) {
	session, err := m.Store.Session(t.Record.ID, t.Session)
	if errors.Is(err, statefile.ErrDamaged) {
		notices.Addf("the session starts afresh, because %v", err)
		return session, nil
	}
	return session, err
}

// SaveSession records what a command did to its session, and returns the session's directory.
// change is nil if the shell did not report, and runErr is the shell's error.
func (l *Lease) SaveSession(
	ctx context.Context, before shell.State, start Start, change *shell.Change, runErr error,
) (dir string) {
	t := l.target
	dir = string(before.Dir)
	gone, isGone := errors.AsType[*shell.DirGoneError](runErr)
	switch {
	case isGone && start.From != "":
		return dir // the session had no part in it
	case isGone:
		dir = gone.Nearest
	case change != nil && t.stateHoldsSecret(change.Dir):
		l.Notices.Add("the new directory was not kept: its name holds a secret")
	case change != nil && (!start.Visit || change.Moved):
		dir = path.Clean(change.Dir)
	}
	// Even a session whose first command was killed must be there to be closed.
	dir = cmp.Or(dir, start.Dir)

	moved := dir != string(before.Dir)
	if dir != "" && !moved && (change == nil || change.Empty()) {
		l.manager.Store.TouchSession(t.Record.ID, t.Session)
		return dir
	}
	// What the command did must be kept, even if the caller has lost interest.
	ctx = context.WithoutCancel(ctx)
	err := l.manager.Store.UpdateSession(ctx, t.Record.ID, t.Session, func(session *store.Session) {
		// It is only shown: the file's name is a hash of the real one.
		session.ID = shell.Bytes(t.Policy.Secrets.Mask(t.Session))
		if change != nil {
			var leftOut []string
			session.Shell, leftOut = change.Apply(session.Shell, t.stateHoldsSecret)
			l.Notices.Add(leftOut...)
		}
		if moved || session.Shell.Dir == "" {
			session.Shell.Dir = shell.Bytes(dir)
		}
	})
	if err != nil {
		l.Notices.Addf("the session's state was not saved: %v", err)
	}
	return dir
}
