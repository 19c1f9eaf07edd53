package store

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

// Each command holds a shared lock on its sandbox's "used" file, and sets the file's
// time. Locks die with their process, so a crash leaves no sandbox looking busy.
func (s Store) usedFile(id string) string { return filepath.Join(s.Dir(id), "used") }

func touch(path string) {
	_ = os.Chtimes(path, time.Time{}, time.Now()) // it may have been removed meanwhile
}

// LockUse marks a sandbox as in use until release is called.
func (s Store) LockUse(ctx context.Context, id string) (release func(), err error) {
	unlock, err := statefile.Share(ctx, s.usedFile(id))
	if err != nil {
		return nil, err
	}
	touch(s.usedFile(id))
	return func() {
		touch(s.usedFile(id))
		unlock()
	}, nil
}

// LockUseUntimed is [Store.LockUse] for a caller that is not to keep the sandbox from being idle.
func (s Store) LockUseUntimed(ctx context.Context, id string) (release func(), err error) {
	return statefile.Share(ctx, s.usedFile(id))
}

// TryLockUnused holds off [Store.LockUse] until release is called, unless the sandbox is in use.
func (s Store) TryLockUnused(id string) (release func(), free bool) {
	// Long enough for calls that only came to read the record to leave again.
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	release, err := statefile.Lock(ctx, s.usedFile(id))
	return release, err == nil
}

func (s Store) heldFile(id string) string { return filepath.Join(s.Dir(id), "held") }

// LockOwner marks a sandbox as this process's, between its commands too, until release is called.
func (s Store) LockOwner(ctx context.Context, id string) (release func(), err error) {
	return statefile.Share(ctx, s.heldFile(id))
}

// TryLockUnowned holds off [Store.LockOwner] until release is called, unless a process holds the sandbox.
func (s Store) TryLockUnowned(id string) (release func(), free bool) { return tryLock(s.heldFile(id)) }

// tryLock does not wait.
func tryLock(path string) (unlock func(), free bool) {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	unlock, err := statefile.Lock(now, path)
	return unlock, err == nil
}

// LastUsed returns when a command last began or ended in a sandbox.
func (s Store) LastUsed(id string) time.Time {
	if info, err := os.Stat(s.usedFile(id)); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// Locked reports whether a sandbox is being created or cleaned up.
func (s Store) Locked(id string) bool {
	unlock, free := tryLock(s.lockFile(id))
	if free {
		unlock()
	}
	return !free
}

// ClaimSweep reports whether no process has swept within the interval, and notes that
// this one will. It keeps the cost of a command free of the number of sandboxes.
func (s Store) ClaimSweep(interval time.Duration) bool {
	stamp := filepath.Join(string(s), "swept")
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()).Abs() < interval {
		return false
	}
	return statefile.Write(stamp, nil) == nil
}
