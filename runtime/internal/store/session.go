package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// A Session is one session's record in one sandbox.
type Session struct {
	ID    shell.Bytes `json:"id"`
	Shell shell.State `json:"shell"`
	// Approved holds the approval rules that the user waived for the session.
	Approved []string `json:"approved,omitempty"`

	// Used is the file's time, so that a command which changes nothing writes nothing.
	Used time.Time `json:"-"`
}

func (s Store) sessionDir(sandbox string) string { return filepath.Join(s.Dir(sandbox), "sessions") }

func (s Store) sessionFile(sandbox, id string) string {
	return filepath.Join(s.sessionDir(sandbox), fmt.Sprintf("%x.json", sha256.Sum256([]byte(id))))
}

// Session returns a session's record, or an empty one if it has none. With an error
// that wraps [statefile.ErrDamaged] the record is empty too.
func (s Store) Session(sandbox, id string) (Session, error) {
	record, err := statefile.Load[Session](s.sessionFile(sandbox, id), format)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if record.ID == "" {
		record.ID = shell.Bytes(id)
	}
	return record, err
}

// UpdateSession changes the latest copy of a record.
func (s Store) UpdateSession(ctx context.Context, sandbox, id string, change func(*Session)) error {
	unlock, err := statefile.Lock(ctx, filepath.Join(s.sessionDir(sandbox), "lock"))
	if err != nil {
		return err
	}
	defer unlock()
	record, err := s.Session(sandbox, id)
	if err != nil && !errors.Is(err, statefile.ErrDamaged) {
		return err
	}
	change(&record)
	return statefile.Save(s.sessionFile(sandbox, id), format, record)
}

// HasSession reports whether a session has a record, damaged or not.
func (s Store) HasSession(sandbox, id string) bool {
	_, err := os.Lstat(s.sessionFile(sandbox, id))
	return err == nil
}

// TouchSession marks a session as used now.
func (s Store) TouchSession(sandbox, id string) { touch(s.sessionFile(sandbox, id)) }

// RemoveSession deletes a record, and reports whether there was one.
func (s Store) RemoveSession(sandbox, id string) (bool, error) {
	defer s.noteChange()
	err := os.Remove(s.sessionFile(sandbox, id))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Sessions returns the records in a sandbox that are not damaged.
func (s Store) Sessions(sandbox string) (all []Session, _ error) {
	entries, err := os.ReadDir(s.sessionDir(sandbox))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !strings.HasSuffix(entry.Name(), ".json") {
			continue
		}
		record, err := statefile.Load[Session](filepath.Join(s.sessionDir(sandbox), entry.Name()), format)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, statefile.ErrDamaged) {
			continue
		} else if err != nil {
			return nil, err
		}
		record.Used = info.ModTime()
		all = append(all, record)
	}
	return all, nil
}
