package checkpoint

import (
	"errors"
	"slices"
	"strings"
	"sync"
)

// list compares each entry of a directory with its listing.
func (s *scanner) list(p *place, old listing, own stamp) error {
	if s.options.OnDir != nil {
		s.options.OnDir(p.path)
		if e, err := p.dir.stat("."); err == nil { // it may have changed before it was watched
			own = e.stamp
		}
	}
	u := update{path: p.path, listed: old.stamp != stamp{}, known: p.known, replaced: p.replaced}
	if p.partial {
		p.followed = s.followedIn(p, old)
	}
	var err error
	sameKind := (old.repo == p.repo || old.repo == len(p.path)) && p.partial == old.partial && !p.backsUp
	if own == old.stamp && sameKind && !s.distrust && !s.rejudge {
		err = s.compareKnownNames(p, old, &u)
	} else {
		err = s.compareAllNames(p, old, &u)
	}
	u.listing = listing{
		stamp: own.settled(s.began), mode: p.mode, repo: p.repo, checkout: p.checkout, partial: p.partial,
	}
	if errors.Is(err, errRaced) {
		u.listing.stamp.ctime = 0
	} else if err != nil {
		return err
	}
	header := old
	header.omits, header.count, header.bytes, header.body = false, 0, 0, ""
	if u.listing == header && slices.Equal(u.old, u.entries) {
		return nil
	}
	if u.entries == nil {
		u.old, u.entries = old.entries(), old.entries()
	}
	if !p.partial {
		u.entries = slices.DeleteFunc(u.entries, func(e entry) bool { return e.typ == absent })
	}
	if p.locked {
		if err := s.storeFiles(s.ctx, p.dir, &u, nil); err != nil {
			return err
		}
	}
	s.add(new(u))
	return nil
}

// compareKnownNames is for a directory that has the same names as before, which is nearly all of a scan's work. It
// leaves u's entries nil if none has changed.
func (s *scanner) compareKnownNames(p *place, old listing, u *update) error {
	p.repo, p.checkout = old.repo, old.checkout
	if s.seen.Add(int64(old.count)) > s.limits.Files {
		return s.tooManyFiles()
	}
	var names []string
	var suspects []entry
	sampled := s.onlySampled(p)
	for d, i := (decoder{data: old.body}), 0; d.more() && (!sampled || i < 2 || names != nil); i++ {
		was := d.entry()
		if was.typ != folder {
			if now, err := p.dir.stat(was.name); err == nil && now.stamp == was.stamp && now.typ == was.typ {
				continue
			}
		}
		names, suspects = append(names, was.name), append(suspects, was)
	}
	if names == nil {
		return nil
	}
	found, err := s.scanEntries(p, names, suspects)
	if slices.Equal(found, suspects) {
		return err
	}
	u.old, u.entries = old.entries(), old.entries()
	for i, was := range u.entries {
		if len(names) > 0 && names[0] == was.name {
			u.entries[i], names, found = found[0], names[1:], found[1:]
		}
	}
	return err
}

// onlySampled reports whether p is a folder of git's loose objects, of which it is enough to look at a few. There can
// be more of those than of other files. Git never rewrites one, and whatever goes over all of them is seen.
func (s *scanner) onlySampled(p *place) bool {
	name := p.path[p.repo:]
	return p.repo > 0 && len(name) == len("/objects/00") && strings.HasPrefix(name, "/objects/") &&
		!s.allObjects && !s.isDirty[p.path]
}

func (s *scanner) compareAllNames(p *place, old listing, u *update) (err error) {
	u.old = old.entries()
	var names []string
	if p.partial {
		names = s.ignoredNames(p, u.old)
	} else if names, err = p.dir.names(s.limits.Files); err != nil {
		return err
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if s.seen.Add(int64(len(names))) > s.limits.Files {
		return s.tooManyFiles()
	}
	p.checkout = p.repo == 0 && !p.partial && has(names, ".git")
	if s.isGitDir(p, old, names) {
		p.repo = len(p.path)
	}
	if p.repo != old.repo {
		p.everything = true
	}
	u.entries, err = s.scanEntries(p, names, u.old)
	return err
}

func (s *scanner) isGitDir(p *place, old listing, names []string) bool {
	switch {
	case p.path == s.roots[0], p.partial:
		return false
	case strings.HasSuffix(p.path, "/.git"):
		return true
	case old.count > 0 && !s.rejudge:
		return old.repo == len(p.path)
	}
	return looksLikeGitDir(names)
}

// scanEntries may return errRaced, with entries that can be used.
func (s *scanner) scanEntries(p *place, names []string, old []entry) ([]entry, error) {
	entries := make([]entry, len(names))
	var folders sync.WaitGroup
	var problems firstError
	for i := 0; i < len(names) && !problems.fatal(); i++ {
		for len(old) > 0 && old[0].name < names[i] {
			old = old[1:]
		}
		now, err := p.dir.stat(names[i])
		was, isNew := entry{name: names[i]}, p.known
		if len(old) > 0 && old[0].name == names[i] {
			was, isNew = old[0], old[0].typ != now.typ && old[0].omitted != Hidden
		}
		switch {
		case err != nil || now.typ == absent:
			entries[i] = now
		case now.typ != folder && now.stamp == was.stamp && s.trusts(p, was):
			entries[i] = was
		case now.typ == folder && p.everything && s.takeWorker():
			folders.Add(1)
			go func(i int, was, now entry, isNew bool) {
				defer folders.Done()
				var err error
				entries[i], err = s.scanEntry(p, was, now, isNew)
				problems.add(err)
				<-s.workers
			}(i, was, now, isNew) // as arguments, so that only folders' entries move to the heap
		default:
			entries[i], err = s.scanEntry(p, was, now, isNew)
		}
		problems.add(err)
	}
	folders.Wait()
	for i, e := range entries {
		entries[i].untracked = p.partial && !has(p.followed, e.name)
	}
	return entries, problems.err()
}

// trusts reports whether the entry of a file that has not changed still holds.
func (s *scanner) trusts(p *place, was entry) bool {
	return !s.distrust && (!s.rejudge || was.omitted == "" || p.repo > 0)
}

func (s *scanner) takeWorker() bool {
	select {
	case s.workers <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s *scanner) scanEntry(p *place, was, now entry, isNew bool) (entry, error) {
	path := join(p.path, now.name)
	if now.typ == regular && slices.Contains(s.skip, path) {
		return was, errRaced
	}
	if path == s.roots[0] { // it lies in its bare repository, and is scanned by itself
		return entry{name: now.name}, nil
	}
	asked := now.typ == folder && was.typ == folder && was.omitted != Hidden && !s.distrust
	if !asked && s.hidden(path) {
		s.add(&update{path: path, dropped: true})
		return entry{name: now.name, typ: now.typ, omitted: Hidden}, nil
	}
	// A rename sets the ctime of what is moved, but not of what is in it.
	replaces := was.typ != absent && was.omitted == "" && was.stamp.inode != now.stamp.inode && p.repo == 0
	arrived := was.typ == absent && isNew || replaces
	if arrived && s.quiet != 0 && !now.linked && (p.movedIn || now.stamp.ctime >= s.quiet) {
		born := p.dir.born(now.name)
		now.movedIn = born != 0 && born < s.quiet
	}
	if now.typ == folder {
		return s.scanFolder(p, path, was, now, isNew)
	}
	return s.scanFile(p, path, was, now, isNew)
}

// scanFile returns the entry of anything but a folder. A file that is to be held has no content yet.
func (s *scanner) scanFile(p *place, path string, was, now entry, isNew bool) (entry, error) {
	if now.linked && (!now.sameFile(was) || now.mode != was.mode) {
		s.sawHardLink.Store(true)
	}
	switch {
	case now.typ == symlink:
		target, err := p.dir.readlink(now.name)
		if gone(err) {
			return was, errRaced
		}
		now.content, now.stamp = target, now.stamp.settled(s.began)
		return now, err
	case now.typ == special:
		now.stamp = stamp{inode: now.stamp.inode} // using a FIFO changes nothing
	case now.stamp.size > s.sizeLimit(path, p.repo):
		now.omitted = TooLarge
	case p.backsUp && !has(p.followed, now.name) && now.stamp.size > backedUpSize(now.name, s.limits.FileSize):
		now.omitted = TooLarge
	case now.stamp == was.stamp && was.omitted == "" && (!s.distrust || s.objects.has(was)):
		return was, nil
	case s.frugal && now.stamp.size > s.limits.FileSize/50 && s.ignoresFile(p, path):
		now.omitted = TooLarge
	case now.lacks(0o400) && (was.typ != regular || was.omitted != "") && (!isNew || !s.openNew):
		now.omitted = Unreadable
	}
	now.ignored = now.omitted != "" && s.ignoresFile(p, path)
	return now, nil
}

func (w *locked) sizeLimit(path string, repo int) int64 {
	if roleOf(path, repo) == gitObject {
		return maxKept
	}
	return w.limits.FileSize
}
