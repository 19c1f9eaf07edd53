package protect

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/protect/gitfile"
	"github.com/hermbox/hermbox/internal/statefile"
)

// trust is the trusted version of each protected file in a scope.
type trust struct {
	*layout
	files map[string]version
	// owners are the folders of the files' projects, as they were when the files were last seen.
	owners map[string]*folder
	// assumed are the files that git was told to assume unchanged.
	assumed map[string]bool

	checked     map[string]time.Time // by root
	contentSize map[string]int64     // by root
	// changed asks to be saved at once, and shrunk before the next command. The files of a home
	// that is being deleted vanish too, and writing to the store would then get in the way.
	changed, shrunk bool
}

func loadTrust(l *layout) (*trust, map[string]rootState, error) {
	t := &trust{
		layout: l, files: map[string]version{}, owners: map[string]*folder{}, assumed: map[string]bool{},
		checked: map[string]time.Time{}, contentSize: map[string]int64{},
	}
	states := map[string]rootState{}
	for _, root := range l.outermost() {
		state, err := l.Store.load(root)
		if err != nil {
			return nil, nil, err
		}
		for _, file := range state.Files {
			t.files[string(file.Path)] = file.version
		}
		for _, path := range state.Assumed {
			t.assumed[string(path)] = true
		}
		states[root], t.checked[root], t.contentSize[root] = state, state.Checked, l.Store.prune(root, t.files)
	}
	return t, states, nil
}

// save records that every change before checked has been judged.
func (t *trust) save(checked time.Time) error {
	for root := range t.checked {
		t.checked[root] = checked
	}
	return t.saveIf(true)
}

func (t *trust) saveIf(needed bool) (err error) {
	if !needed {
		return nil
	}
	for root, checked := range t.checked {
		state := rootState{Root: storedPath(root), Checked: checked}
		for _, path := range slices.Sorted(maps.Keys(t.files)) {
			if t.rootOf(path) == root {
				state.Files = append(state.Files, trustedFile{storedPath(path), t.files[path]})
			}
		}
		for path := range t.assumed {
			if t.rootOf(path) == root {
				state.Assumed = append(state.Assumed, storedPath(path))
			}
		}
		err = errors.Join(err, t.Store.save(state))
	}
	t.changed, t.shrunk = err != nil, false
	return err
}

// identity returns that of the trusted version of path, or "" if it has none.
func (t *trust) identity(path string) string {
	if v, ok := t.files[path]; ok {
		return v.identity()
	}
	return ""
}

// Each of these describes something that can be known to be trusted.

// atPath is a version at one path. The zero version is a removal that the user has allowed.
func atPath(path string, v version) []string { return []string{"path", path, v.identity()} }

// restored is the very file that the user has put in place with [Store.Restore].
func restored(path string, stat unix.Stat_t) []string {
	return []string{"restored", path, fmt.Sprint(stat.Ino, stat.Ctim)}
}

// byName is a hook or setting in any checkout, so that it can be moved, cloned or stashed.
func byName(path string, r rule, v version) []string {
	return []string{"name", r.name(path), v.identity()}
}

// inIndex is the same for content that only git has.
func inIndex(path string, r rule, id string, link, executable bool) []string {
	v := version{Type: typeFile, Sum: id}
	if link {
		v.Type = typeLink
	} else if executable {
		v.Mode = 0o755
	}
	return []string{"blob", r.name(path), v.identity()}
}

// anywhere is a git setting in a repository that has been moved or copied.
func anywhere(entry gitfile.Entry) []string { return []string{"entry", entry.Key, entry.Value} }

// movable returns the settings of a configuration that need trust, and mean the same in any repository.
func movable(text []byte) []gitfile.Entry {
	config, _ := gitfile.ParseConfig(text) // then it has no entries
	return slices.DeleteFunc(config.Entries, func(entry gitfile.Entry) bool {
		return entry.Harmless() || entry.Key == "core.worktree" || strings.Contains(entry.Value, "..")
	})
}

// knows reports whether what is at path has been trusted before, by any watcher.
func (t *trust) knows(path string, r rule, s sighting) bool {
	if t.Store.knows(path, atPath(path, s.version)...) {
		return true
	}
	if r.kind != program {
		return false
	}
	if t.Store.knows(path, byName(path, r, s.version)...) {
		return true
	}
	return s.Type != typeOther && slices.ContainsFunc(gitfile.BlobIDs(s.content), func(id string) bool {
		return t.Store.knows(path, inIndex(path, r, id, s.Type == typeLink, s.Mode&0o111 != 0)...)
	})
}

// describe returns the version with what references are worked out from.
func (s sighting) describe(r rule) version {
	v := s.version
	if s.Type == typeLink || r.kind != program && r.kind != instructions {
		v.Text = s.content
	}
	for word, files := range hookManagers {
		if r.why == whyHook && bytes.Contains(s.content, []byte(word)) {
			v.Reads = append(v.Reads, files...)
		}
	}
	return v
}

// accept makes what is at path its trusted version. It reports whether references may have changed.
func (t *trust) accept(path string, r rule, s sighting) (refers bool, err error) {
	root, v, old := t.rootOf(path), s.describe(r), t.files[path]
	v.OnlyRead = r.kind == instructions
	if v.OnlyRead || r.kind == program && strings.HasSuffix(fold(path), ".md") {
		v.Imports, _ = t.importsIn(filepath.Dir(path), s.content) // only the user's file can have too many
	}
	t.files[path], t.changed = v, true
	t.Store.unlearn(root, atPath(path, old)...)
	t.Store.unlearn(root, atPath(path, version{})...)
	if v.OnlyRead {
		// Commands write these, and must leave room for the copies of settings.
		return v.refers() || old.refers(), errors.Join(err, t.keepContent(root, s, maxContent/2))
	}
	err = errors.Join(err, t.Store.learn(root, atPath(path, v)...))

	if r.kind == program {
		err = errors.Join(err, t.Store.learn(root, byName(path, r, v)...), t.keepContent(root, s, maxContent))
	}
	if r.kind == gitConfig {
		for _, entry := range movable(s.content) {
			err = errors.Join(err, t.Store.learn(root, anywhere(entry)...))
		}
	}
	return r.kind != program || v.refers() || old.refers(), err
}

func (t *trust) keepContent(root string, s sighting, limit int64) error {
	copyPath, size := t.Store.rootPath(root, "content", s.Sum), int64(len(s.content))
	if s.Type != typeFile || t.contentSize[root]+size > limit {
		return nil
	}
	if now := time.Now(); os.Chtimes(copyPath, now, now) == nil {
		return nil
	}
	t.contentSize[root] += size
	return statefile.Write(copyPath, s.content)
}

// revoke ends the trust in a version that the user has replaced by now, so that no command can
// bring back a hook or a permission that the user took out.
func (t *trust) revoke(path string, r rule, now []byte) {
	root, old := t.rootOf(path), t.files[path]
	if r.kind == gitConfig {
		kept := movable(now)
		for _, entry := range movable(old.Text) {
			if !slices.Contains(kept, entry) {
				t.Store.unlearn(root, anywhere(entry)...)
			}
		}
		return
	}
	for other, v := range t.files {
		if other != path && v.Sum == old.Sum && t.rule(other).name(other) == r.name(path) {
			return
		}
	}
	t.Store.unlearn(root, byName(path, r, old)...)
}

// drop forgets the version of a file that is gone, or no longer protected.
func (t *trust) drop(path string) {
	if v, ok := t.files[path]; ok {
		t.Store.unlearn(t.rootOf(path), atPath(path, v)...)
	}
	t.forget(path)
}

// forget is drop for a version that would be trusted again at the same path.
func (t *trust) forget(path string) {
	if _, ok := t.files[path]; ok {
		delete(t.files, path)
		t.shrunk = true
	}
	delete(t.owners, path)
}
