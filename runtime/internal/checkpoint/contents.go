package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// packFrom is how many new files make a pack worth while.
const packFrom = 200

// storeUpdates stores the contents that the scan found to be new, if they fit.
func (s *scanner) storeUpdates(report func(Progress)) error {
	slices.SortFunc(s.updates, func(a, b *update) int { return strings.Compare(a.path, b.path) })
	if err := s.fitTree(); err != nil {
		return err
	}
	var progress Progress
	var needed int64
	for _, u := range s.updates {
		for _, e := range u.entries {
			if e.unread() {
				progress.TotalFiles++
				progress.TotalBytes += e.stamp.size
				if was, _ := find(u.old, e.name); !was.sameFile(e) {
					needed += e.stamp.size
				}
			}
		}
	}
	if err := s.ensureSpace(s.ctx, needed); err != nil {
		return err
	}
	var mu sync.Mutex
	stored := func(size int64) {
		mu.Lock()
		defer mu.Unlock()
		progress.Files++
		progress.Bytes += size
		report(progress)
	}
	if report == nil {
		stored = nil
	}
	if progress.TotalFiles < packFrom {
		return s.storeAll(1, stored)
	}
	return s.objects.inBatch(func() error { return s.storeAll(parallelism(), stored) })
}

// fitTree refuses a tree that is over the limits, unless leaving out git's largest new packs is enough.
func (s *scanner) fitTree() error {
	files, bytes := s.index.files, s.index.bytes
	var packs []*entry
	for _, u := range s.updates {
		files, bytes = files+int64(len(u.entries)-len(u.old)), bytes-s.index.dirs[u.path].bytes
		for i, e := range u.entries {
			if e.isHeldFile() {
				bytes += e.stamp.size
			}
			if e.unread() && e.stamp.size > s.limits.FileSize {
				packs = append(packs, &u.entries[i])
			}
		}
	}
	if files <= s.limits.Files && bytes <= s.limits.TreeSize {
		return nil
	}
	for _, path := range s.compare(s.updates).dropped {
		files, bytes = files-int64(s.index.dirs[path].count), bytes-s.index.dirs[path].bytes
	}
	if files > s.limits.Files {
		return s.tooManyFiles()
	}
	slices.SortFunc(packs, func(a, b *entry) int { return cmp.Compare(b.stamp.size, a.stamp.size) })
	for _, e := range packs {
		if bytes > s.limits.TreeSize*3/4 { // with room for the files to grow
			e.omitted, bytes = TooLarge, bytes-e.stamp.size
			s.notify("git's history is too large to be held whole, so a deleted .git cannot be restored")
		}
	}
	if bytes > s.limits.TreeSize {
		return failure(ErrTooLarge, abi.LimitExceeded, hintTooLarge, "%v: its files take more than %d MB",
			ErrTooLarge, s.limits.TreeSize>>20)
	}
	return nil
}

func (s *scanner) storeAll(workers int, stored func(size int64)) error {
	var next atomic.Int64
	var problems firstError
	work := func() {
		t := tree{roots: s.roots}
		defer t.close()
		for i := next.Add(1); i <= int64(len(s.updates)) && !problems.fatal(); i = next.Add(1) {
			u := s.updates[i-1]
			if !slices.ContainsFunc(u.entries, entry.unread) {
				continue
			}
			d, err := t.dir(u.path)
			if err == nil {
				err = s.storeFiles(s.ctx, d, u, stored)
			} else if gone(err) || errors.Is(err, fs.ErrPermission) {
				err = nil
				u.revertUnread()
			}
			problems.add(err)
		}
	}
	var others sync.WaitGroup
	for range workers - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	return problems.err()
}

// revertUnread leaves the files that vanished during the scan for the next one.
func (u *update) revertUnread() {
	for i, e := range u.entries {
		if e.unread() {
			u.entries[i], _ = find(u.old, e.name)
			u.listing.stamp.ctime = 0
		}
	}
	if !u.listing.partial {
		u.entries = slices.DeleteFunc(u.entries, func(e entry) bool { return e.typ == absent })
	}
}

func (w *locked) storeFiles(ctx context.Context, d dir, u *update, stored func(size int64)) error {
	for i, e := range u.entries {
		if !e.unread() {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		path := join(u.path, e.name)
		was, _ := find(u.old, e.name)
		now, err := w.storeFile(ctx, d, edit{path: path, old: was, new: e, repo: u.listing.repo},
			w.sizeLimit(path, u.listing.repo))
		if err != nil {
			return err
		}
		u.entries[i] = now
		if stored != nil {
			stored(e.stamp.size)
		}
	}
	u.revertUnread()
	return nil
}

// storeFile returns the edit's new entry with its content, or left out, or still unread if the file is gone.
func (w *locked) storeFile(ctx context.Context, d dir, e edit, limit int64) (entry, error) {
	began := time.Now()
	file, now, err := w.openFile(d, e.path, e.new)
	switch {
	case gone(err):
		return e.new, nil
	case errors.Is(err, fs.ErrPermission):
		e.new.omitted = Unreadable
		return e.new, nil
	case err != nil:
		return e.new, err
	}
	defer file.Close()
	now.untracked, now.movedIn, now.attributes = e.new.untracked, e.new.movedIn, readAttributes(int(file.Fd()))
	if now.stamp.size > limit {
		now.omitted = TooLarge
		return now, nil
	}
	if !now.lacks(0o400) { // opening that one has just set its ctime, and would again
		now.stamp = now.stamp.settled(began)
	}
	if now.content, err = w.storeContent(ctx, file, now, e); err != nil {
		return e.new, err
	}
	return now, nil
}

func (w *locked) storeContent(ctx context.Context, file *os.File, now entry, e edit) (string, error) {
	if !e.old.isHeldFile() {
		return w.objects.put(ctx, file, now.stamp.size)
	}
	if e.role() == gitIndex {
		data, err := readUpTo(file, now.stamp.size)
		if err != nil {
			return "", err
		}
		if old, err := w.objects.read(ctx, e.old); err == nil && sameStaged(old, data) {
			return e.old.content, nil
		}
		return w.objects.putBytes(data)
	}
	if now.stamp.size > smallFile && now.sameFile(e.old) && w.objects.has(e.old) { // most likely unchanged
		if sum, err := sumOf(ctx, file, now.stamp.size); err != nil || sum == e.old.content {
			return sum, err
		}
	}
	return w.objects.put(ctx, file, now.stamp.size)
}

// openFile opens a file even if its owner, this user, may not read it.
func (w *locked) openFile(d dir, path string, e entry) (file *os.File, now entry, err error) {
	err = w.modes.during(d, path, e, 0o400, func() error {
		file, now, err = d.openFile(e.name)
		return err
	})
	if err == nil && e.lacks(0o400) {
		if after, _ := d.stat(e.name); after.sameFile(now) {
			now = after
		}
	}
	return file, now, err
}
