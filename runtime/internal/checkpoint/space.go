package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
)

// ensureSpace makes room for new contents, or refuses them. A small amount is simply tried.
func (w *locked) ensureSpace(ctx context.Context, needed int64) error {
	if needed < min(1<<20, w.limits.StoreSize/32) {
		return nil
	}
	if !w.hasSpace(needed) {
		return failure(ErrNoSpace, abi.LimitExceeded, hintNoSpace,
			"%v for a checkpoint: it needs %d MB in %s", ErrNoSpace, needed>>20+1, w.store.dir)
	}
	if len(w.index.dirs) > 0 {
		return nil // a change must be recorded. The history gives way afterwards.
	}
	fits, err := w.store.makeRoom(ctx, w, needed)
	if err == nil && !fits {
		used, _ := w.store.Usage()
		return failure(ErrNoSpace, abi.LimitExceeded,
			"let the store be larger, make room on its disk, or use fewer workspaces at once",
			"%v for a checkpoint: the store may take %d MB", ErrNoSpace, w.store.capacity(used)>>20)
	}
	return err
}

// hasSpace leaves some of the disk to the user's work.
func (w *locked) hasSpace(needed int64) bool {
	free, total, err := diskSpace(w.dir)
	return err != nil || total == 0 || free-needed > min(total/20, 256<<20)
}

// A tenant is a workspace as the store knows it.
type tenant struct {
	workspaceInfo
	dir     string
	idle    time.Duration
	deleted bool // the workspace itself is gone
}

// tenants leaves out those that a later hermbox wrote.
func (s *Store) tenants() []*tenant {
	var tenants []*tenant
	dirs, _ := os.ReadDir(s.dir)
	for _, dir := range dirs {
		t := &tenant{dir: filepath.Join(s.dir, dir.Name())}
		var err error
		t.workspaceInfo, err = statefile.Load[workspaceInfo](filepath.Join(t.dir, infoFile), format)
		if !dir.IsDir() || err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrDamaged) {
			continue
		}
		if len(t.Roots) == 0 {
			t.Roots = []string{t.dir}
		}
		_, err = os.Lstat(t.Roots[0])
		t.deleted, t.idle = errors.Is(err, fs.ErrNotExist), idleTime(t.dir)
		tenants = append(tenants, t)
	}
	return tenants
}

func idleTime(dir string) time.Duration {
	var used time.Time
	for _, name := range []string{lockFile, quietFile, indexFile} {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.ModTime().After(used) {
			used = info.ModTime()
		}
	}
	return time.Since(used)
}

// Usage returns about how much the store takes, and for how many workspaces.
func (s *Store) Usage() (bytes int64, workspaces int) {
	for _, t := range s.tenants() {
		bytes, workspaces = bytes+t.Size, workspaces+1
	}
	return bytes, workspaces
}

// pruneUnnoticed is prune, but does not count as a use of the workspace.
func (w *locked) pruneUnnoticed(ctx context.Context, budget int64, desperate bool) error {
	used := w.index.seen
	if used == nil {
		return nil
	}
	err := w.prune(ctx, budget, desperate)
	return errors.Join(err, os.Chtimes(w.file(indexFile), used.ModTime(), used.ModTime()))
}

// withTenant passes over a workspace that another process has locked. current is the one that this process has.
func (s *Store) withTenant(ctx context.Context, current *locked, t *tenant, work func(*locked) error) error {
	if current.dir == t.dir {
		return work(current)
	}
	w := s.Workspace(Options{Roots: t.Roots})
	w.setDir(t.dir)
	noWait, cancel := context.WithCancel(ctx)
	cancel()
	if err := w.withLockBy(ctx, noWait, work); !errors.Is(err, context.Canceled) {
		return err
	}
	return ctx.Err()
}

// capacity is what the store may take: no more than half of the room that the disk would have without it.
func (s *Store) capacity(used int64) int64 {
	free, total, err := diskSpace(s.dir)
	if err != nil || total == 0 {
		return s.limits.StoreSize
	}
	return min(s.limits.StoreSize, (free+used)/2)
}

// makeRoom deletes workspaces that are too old, and then gives up what is least missed until needed more bytes fit.
func (s *Store) makeRoom(ctx context.Context, current *locked, needed int64) (fits bool, err error) {
	tenants := s.tenants()
	used := func() (total int64) {
		for _, t := range tenants {
			total += t.Size
		}
		return total
	}
	capacity := s.capacity(used())
	excess := func() int64 { return used() + needed - capacity }
	forget := func(unused func(*tenant) bool) {
		slices.SortFunc(tenants, func(a, b *tenant) int { return cmp.Compare(b.idle, a.idle) })
		for _, t := range tenants {
			if unused(t) && current.dir != t.dir {
				err = errors.Join(err, s.withTenant(ctx, current, t, func(w *locked) error {
					t.Size, t.idle, t.deleted = 0, 0, false
					return w.forget()
				}))
			}
		}
	}
	shorten := func(desperate bool) {
		slices.SortFunc(tenants, func(a, b *tenant) int { return cmp.Compare(b.Size, a.Size) })
		for _, t := range tenants {
			if excess() > 0 && t.Size > 0 {
				err = errors.Join(err, s.withTenant(ctx, current, t, func(w *locked) error {
					budget := t.Size - excess()
					if !desperate {
						budget -= capacity / 8 // so that this is not needed again at once
					}
					err := w.pruneUnnoticed(ctx, budget, desperate)
					t.Size = w.index.stored
					return err
				}))
			}
		}
	}
	forget(func(t *tenant) bool { return t.idle > s.limits.Age })
	forget(func(t *tenant) bool { return excess() > 0 && (t.idle > day || t.deleted && t.idle > time.Hour) })
	shorten(false)
	forget(func(t *tenant) bool { return excess() > 0 && t.deleted })
	forget(func(t *tenant) bool { return excess() > 0 && t.idle > time.Hour })
	if needed == 0 { // a new workspace takes no other's first state of the day
		shorten(true)
	}
	return excess() <= 0, err
}
