package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

func (s Store) file(name string) string { return filepath.Join(string(s), name) }

// ReadSalt returns the value of [Store.Salt], and makes none.
func (s Store) ReadSalt() (string, error) {
	salt, err := os.ReadFile(s.file("salt"))
	return string(salt), err
}

// ClaimedAt returns the path that the profile had when its records' owners were last decided.
func (s Store) ClaimedAt() string {
	path, _ := os.ReadFile(s.file("claimed")) // without it they are decided again
	return string(path)
}

// SetClaimedAt sets the value of [Store.ClaimedAt].
func (s Store) SetClaimedAt(path string) error {
	return statefile.Write(s.file("claimed"), []byte(path))
}

// LastChange returns a time that moves when a sandbox, a job or a sandbox's access changes, or a session
// is closed. Until it is first called, nobody keeps that time.
func (s Store) LastChange() (time.Time, error) {
	info, err := os.Stat(s.file("changed"))
	if errors.Is(err, fs.ErrNotExist) {
		if err := statefile.Write(s.file("changed"), nil); err != nil {
			return time.Time{}, err
		}
		info, err = os.Stat(s.file("changed"))
	}
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

func (s Store) noteChange() { touch(s.file("changed")) }

// FirstHostName returns the name that it was first called with.
func (s Store) FirstHostName(now string) string {
	first, err := os.ReadFile(s.file("host"))
	if err == nil {
		return string(first)
	}
	if errors.Is(err, fs.ErrNotExist) {
		_ = statefile.Write(s.file("host"), []byte(now)) // the next call tries again
	}
	return now
}

// WritableDirs returns this machine's directories that any sandbox has been able to write.
func (s Store) WritableDirs() ([]string, error) {
	dirs, err := statefile.Load[[]string](s.file("writable.json"), format)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, statefile.ErrDamaged) {
		return nil, nil
	}
	return dirs, err
}

// AddWritableDirs adds to [Store.WritableDirs].
func (s Store) AddWritableDirs(ctx context.Context, more []string) error {
	if len(more) == 0 {
		return nil
	}
	unlock, err := statefile.Lock(ctx, s.file("writable.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	dirs, err := s.WritableDirs()
	if err != nil {
		return err
	}
	dirs = append(dirs, more...)
	slices.Sort(dirs)
	return statefile.Save(s.file("writable.json"), format, slices.Compact(dirs))
}
