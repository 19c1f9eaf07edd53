package protect

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/statefile"
)

// Guard calls write, which changes a scope from outside with content that a command may have chosen.
// What it does to protected files is judged as a command's work, and not trusted as the user's.
func Guard(scope Scope, write func() error) (notices []string, _ error) {
	// A command whose processes cannot be seen is taken to have made every change.
	w, err := Watch(scope, Jail{Processes: func() []int { return nil }})
	if err != nil {
		return nil, err
	}
	if err = w.Begin(); err == nil {
		err = scope.Store.whileStaging(write)
		notices = w.End()
	}
	return append(notices, w.Close()...), err
}

// stagingPrefix starts the names under which an undo builds folders, before it moves them into place.
const stagingPrefix = "/.hermbox-undo-"

func (s Store) whileStaging(write func() error) error {
	unlock, err := statefile.Share(context.Background(), s.path("staging"))
	if err != nil {
		return err
	}
	defer unlock()
	return write()
}

// isStaged reports whether path is in a folder that an undo may be building now.
func (s Store) isStaged(path string) bool {
	if !strings.Contains(path, stagingPrefix) {
		return false
	}
	file, err := os.Open(s.path("staging"))
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// UseOf returns what the living jails last told of themselves. Of other workspaces' jails it counts
// only what they may have done since a time.
func (s Store) UseOf(workspace string, since time.Time) (use Use) {
	for _, p := range s.jails(nil) {
		if p.Killed {
			continue
		}
		if string(p.Workspace) != workspace {
			if p.ranSince(since) || p.Background > 1 {
				use.Contested = append(use.Contested, p.Roots...)
			}
			continue
		}
		use.Active = later(use.Active, time.Unix(0, p.Active))
		if p.Background == 0 && !p.Busy {
			continue
		}
		use.Orphans += max(int(p.Background)-1, 0)
		if sampled := time.Unix(0, p.Sampled); use.Sampled.IsZero() || sampled.Before(use.Sampled) {
			use.Sampled = sampled
		}
	}
	return use
}
