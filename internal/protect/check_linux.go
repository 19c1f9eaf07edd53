package protect

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/protect/gitfile"
)

// How long a change may stay in effect before it is judged.
const (
	// writeTimeout is for a file that is still being written, and may turn out to be trusted.
	writeTimeout = 100 * time.Millisecond
	// gitTimeout is for a file that git is checking out. A rebase may yet bring the trusted one back.
	gitTimeout = 2 * time.Second
	// otherTimeout is for the watcher of another jail, which has the better evidence.
	otherTimeout = gitTimeout + time.Second

	// clockSlack is the most by which a file's times lag the clock.
	clockSlack = 10 * time.Millisecond
)

// errWait asks for a change to be looked at again shortly.
var errWait = errors.New("too early to tell")

type author int

const (
	theUser author = iota
	aJail
	anotherJail // whose own watcher is alive
)

func limitFor(r rule) int64 {
	if r.kind == program || r.kind == instructions {
		return maxFile
	}
	return maxGitFile
}

// check judges what is now at path.
func (w *Watcher) check(path string, c change, hurry bool) error {
	r := w.tree.rule(path)
	owner, outgrown := w.trust.owners[path], w.trust.files[path].OnlyRead && r.kind != instructions
	if r.kind == unprotected || outgrown || owner != nil && owner.deleted {
		w.distrust(path, c)
	}
	s, err := w.look(path, r)
	if err != nil || r.kind == unprotected {
		return err
	}
	if s.Type != "" && w.Scope().Store.isStaged(path) {
		w.tree.unwatched[path] = time.Time{} // it is judged where it ends up, or here if it stays
		return nil
	}
	old, wasTrusted := w.trust.files[path]
	isOrdinary := r.kind == onTheWay || r.kind == instructions
	if w.suspected.IsZero() && !isOrdinary && (w.activity.running > 0 || w.activity.ranSince(c.since)) {
		w.suspected = c.since
	}
	if s.Type == "" {
		if wasTrusted {
			return w.checkRemoval(path, r, c)
		}
		return nil
	}
	delete(w.missing, path)
	if wasTrusted && s.identity() == old.identity() {
		w.trust.owners[path] = w.tree.folders[r.owner]
		return nil
	}
	if (s.written || s.Type == typeFile && len(s.content) == 0) && w.mayWait(path, c, writeTimeout) {
		return errWait
	}
	fix, isHarmless := w.examine(path, r, s)
	if isHarmless || w.trust.knows(path, r, s) {
		c.vouched = c.vouched || !isHarmless && w.Scope().Store.knows(path, restored(path, s.stat)...)
		w.accept(path, r, s, c)
		return nil
	}

	switch w.author(path, r, c, s) {
	case theUser:
		w.revoke(path, r, s.content, c)
		c.vouched = true
		w.accept(path, r, s, c)
		return nil
	case anotherJail:
		if time.Since(c.noticed) < otherTimeout {
			return errWait
		}
	case aJail:
	}
	if w.mayWait(path, c, gitTimeout) && (w.indexes.checkingOut(path, s, hurry) || !hurry && fix.onlyRemotes()) {
		return errWait
	}
	if len(fix.keys) > 0 {
		return w.takeBackSettings(path, r, s, fix, c)
	}
	return w.takeBack(path, r, s)
}

// look reads path, and watches it if a protected file is there.
func (w *Watcher) look(path string, r rule) (s sighting, err error) {
	t, watched := w.tree, false
	relevant := r.kind != unprotected
	if r.kind == onTheWay {
		stat, err := lstat(path)
		relevant = err == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK
	}
	if relevant {
		s, err = look(path, limitFor(r), func(fd int) {
			t.watchFile(path, fd)
			watched = true
		})
	}
	if !watched {
		t.unwatchFile(path)
	}
	if !watched && s.unsure {
		t.unwatched[path] = time.Now()
	}
	t.remember(path, s.Type != "")
	return s, err
}

// examine reports whether a command may make a change to instructions or git's files. If it may not, and
// the file is a configuration that can be read, it also returns the repair.
func (w *Watcher) examine(path string, r rule, s sighting) (_ repair, harmless bool) {
	if r.kind == instructions {
		return repair{}, w.trust.harmlessInstructions(path, s)
	}
	old, wasTrusted := w.trust.files[path]
	if s.Type != typeFile || wasTrusted && old.Type != typeFile {
		return repair{}, false
	}
	if r.kind == gitPointer {
		target := pointerTarget(path, s.content)
		files := w.trust.files
		return repair{}, target == "" || w.tree.leadsInside(target, files) || w.tree.leadsNowhere(target, files)
	}
	if r.kind != gitConfig {
		return repair{}, false
	}
	now, err := gitfile.ParseConfig(s.content)
	if err != nil {
		return repair{}, false
	}
	before, _ := gitfile.ParseConfig(old.Text) // then it has no entries
	fix := repairConfig(before, now, func(entry gitfile.Entry) bool {
		return w.tree.harmless(path, entry, w.trust.files) ||
			!wasTrusted && w.Scope().Store.knows(path, anywhere(entry)...)
	})
	return fix, len(fix.keys) == 0
}

// onlyRemotes reports whether all that is wrong is a remote in the jail's private directories. That
// takes a push by the user to do harm, and tests make such remotes all the time.
func (r repair) onlyRemotes() bool {
	isOther := func(entry gitfile.Entry) bool { return entry.LocalRepository() == "" }
	return len(r.taken) >= len(r.keys) && len(r.keys) > 0 && !slices.ContainsFunc(r.taken, isOther)
}

// author returns who may have made a change.
func (w *Watcher) author(path string, r rule, c change, s sighting) author {
	if c.vouched {
		return theUser
	}
	if paths.WithinAny(path, w.activity.mounted) {
		w.tree.drain() // the folder may have been replaced just before the file was read
	}
	if w.activity.mayHaveChanged(path, c.since) {
		return aJail
	}
	written := time.Unix(s.stat.Ctim.Unix())
	earliest, latest := later(c.since, written), later(c.noticed, written.Add(clockSlack))
	who := theUser
	for _, other := range w.Scope().Store.jails(w.activity.presence) {
		switch {
		case !other.reaches(path, r):
		case other.Killed && other.ranSince(earliest):
			return aJail
		case other.ranSince(earliest), other.Background > 0 && time.Unix(0, other.Sampled).Before(latest):
			who = anotherJail
		}
	}
	return who
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (w *Watcher) mayWait(path string, c change, timeout time.Duration) bool {
	return time.Since(c.noticed) < timeout && !w.strikes[path].repeated()
}

func (w *Watcher) accept(path string, r rule, s sighting, c change) {
	if r.kind == instructions && c.vouched {
		w.warnIf(w.trust.allowExposure(path, s))
	}
	refers, err := w.trust.accept(path, r, s)
	w.warnIf(err)
	w.trust.owners[path] = w.tree.folders[r.owner]
	w.indexes.show(path)
	if refers {
		w.tree.markStale(c)
	}
}

// revoke leaves a version trusted if git has it, so that a command can go back to that branch.
func (w *Watcher) revoke(path string, r rule, now []byte, c change) {
	if _, ok := w.trust.files[path]; ok && !w.indexes.tracks(path) && !w.indexes.writtenSince(path, c.since) {
		w.trust.revoke(path, r, now)
	}
}

func (w *Watcher) distrust(path string, c change) {
	v := w.trust.files[path]
	if v.refers() {
		w.tree.markStale(c)
	}
	// A configuration that went with its repository may come back to the same path, as by an undo.
	if v.Type == typeFile && len(v.Text) > 0 && !exists(filepath.Dir(path)) {
		w.trust.forget(path)
	} else {
		w.trust.drop(path)
	}
	delete(w.missing, path)
}

func (w *Watcher) checkRemoval(path string, r rule, c change) error {
	who := theUser
	if !w.Scope().Store.knows(path, atPath(path, version{})...) {
		who = w.author(path, r, c, sighting{})
	}
	if who == aJail && (r.kind == program || r.kind == gitConfig) {
		queue(w.missing, path, c)
		return nil
	}
	if who == theUser {
		w.revoke(path, r, nil, c)
	}
	w.distrust(path, c)
	return nil
}
