package protect

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

// A Store is the directory that holds what is trusted and what was taken back:
//
//	held/ID                    a change that was taken back
//	jails/ID                   what a jail can write, and when it last ran
//	staging                    empty: locked while an undo writes
//	roots/HASH/trusted.json    the trusted version of each protected file under a root
//	roots/HASH/content/SUM     their contents
//	roots/HASH/known/HASH      empty: something that is trusted wherever under the root it appears
type Store string

// storeFormat is the version of everything in a store.
const storeFormat = 1

const (
	// maxFile bounds the files that are read. A larger one is known by its inode and change time.
	maxFile = 8 << 20
	// maxContent bounds the copies of one root's trusted files. A file with no copy is still
	// taken out of effect if it changes, but cannot be put back.
	maxContent = 256 << 20
	// unusedLifetime is how long the store remembers what is no longer there.
	unusedLifetime = 30 * 24 * time.Hour
)

const (
	typeFile  = "file"
	typeLink  = "link"
	typeOther = "other" // a pipe, a socket, or a file that was not read
)

// A version is one state of a protected file.
type version struct {
	Type string      `json:"type"`
	Mode fs.FileMode `json:"mode"`
	Sum  string      `json:"sum"`
	// Text is a link's target, or the content of a file of git's that can name others.
	Text []byte `json:"text,omitempty"`
	// Reads are the files from which a hook takes its commands.
	Reads []string `json:"reads,omitempty"`
	// Imports are the paths that an agent may take its text to import.
	Imports []storedPath `json:"imports,omitempty"`
	// OnlyRead is set if it is trusted as instructions, which commands may write, and so as nothing else.
	OnlyRead bool `json:"only_read,omitempty"`
}

// refers reports whether references are worked out from it.
func (v version) refers() bool { return len(v.Text)+len(v.Reads)+len(v.Imports) > 0 }

// identity is the same for two versions that would have the same effect.
func (v version) identity() string {
	return fmt.Sprint(v.Type, " ", v.Type == typeFile && v.Mode&0o111 != 0, " ", v.Sum)
}

func sum(content []byte) string {
	digest := sha256.Sum256(content)
	return hex.EncodeToString(digest[:])
}

func hashOf(words ...string) string { return sum(fmt.Appendf(nil, "%q", words))[:32] }

// A storedPath survives JSON even if it is not UTF-8.
type storedPath string

func (p storedPath) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(p))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (p *storedPath) UnmarshalText(text []byte) error {
	path, err := strconv.Unquote(`"` + string(text) + `"`)
	*p = storedPath(path)
	return err
}

// A rootState is the content of trusted.json.
type rootState struct {
	Root storedPath `json:"root"`
	// Checked is a time by which every change had been judged.
	Checked time.Time     `json:"checked"`
	Files   []trustedFile `json:"files"`
	// Assumed are the files that git was told to assume unchanged.
	Assumed []storedPath `json:"assumed,omitempty"`
}

type trustedFile struct {
	Path storedPath `json:"path"`
	version
}

func (s Store) path(names ...string) string {
	return filepath.Join(append([]string{string(s)}, names...)...)
}

func (s Store) rootPath(root string, names ...string) string {
	return filepath.Join(s.path("roots", hashOf(root)), filepath.Join(names...))
}

// load returns the zero state for a root that is new, or whose record a power cut has damaged.
func (s Store) load(root string) (rootState, error) {
	state, err := statefile.Load[rootState](s.rootPath(root, "trusted.json"), storeFormat)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, statefile.ErrDamaged) {
		return rootState{}, nil
	}
	return state, err
}

func (s Store) save(state rootState) error {
	return statefile.Save(s.rootPath(string(state.Root), "trusted.json"), storeFormat, state)
}

// learn records that the words describe something trusted under root.
func (s Store) learn(root string, words ...string) error {
	marker := s.rootPath(root, "known", hashOf(words...))
	if err := os.MkdirAll(filepath.Dir(marker), 0o700); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o600)
}

func (s Store) unlearn(root string, words ...string) {
	os.Remove(s.rootPath(root, "known", hashOf(words...)))
}

// knows asks every root above path, so that jails whose workspaces overlap agree.
func (s Store) knows(path string, words ...string) bool {
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(s.rootPath(dir, "known", hashOf(words...))); err == nil {
			return true
		}
	}
	return false
}

// content returns the content of a trusted version, if it was kept.
func (s Store) content(root string, v version) (_ []byte, ok bool) {
	if v.Type == typeLink || v.Type == typeFile && sum(v.Text) == v.Sum {
		return v.Text, true
	}
	content, err := os.ReadFile(s.rootPath(root, "content", v.Sum))
	return content, err == nil && sum(content) == v.Sum
}

// prune deletes the copies that no trusted file needs, and returns the size of the rest. It also
// forgets roots that have long been gone.
func (s Store) prune(root string, trusted map[string]version) (size int64) {
	needed := map[string]bool{}
	for _, v := range trusted {
		needed[v.Sum] = true
	}
	for _, info := range list(s.rootPath(root, "content")) {
		// Another watcher may not have saved its record of a new one yet.
		if !needed[info.Name()] && time.Since(info.ModTime()) > time.Hour {
			os.Remove(s.rootPath(root, "content", info.Name()))
			continue
		}
		size += info.Size()
	}
	for _, info := range list(s.path("roots")) {
		if time.Since(info.ModTime()) < unusedLifetime {
			continue
		}
		state, err := statefile.Load[rootState](s.path("roots", info.Name(), "trusted.json"), storeFormat)
		if _, gone := os.Stat(string(state.Root)); err == nil && errors.Is(gone, fs.ErrNotExist) {
			os.RemoveAll(s.path("roots", info.Name()))
		}
	}
	return size
}

// list returns what a directory of the store holds, without files that are still being written.
func list(dir string) (infos []fs.FileInfo) {
	entries, _ := os.ReadDir(dir) // it is made when first needed
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Name()[0] != '.' {
			infos = append(infos, info)
		}
	}
	return infos
}

// hasRootAbove reports whether a jail has had dir in a root other than except.
func (s Store) hasRootAbove(dir, except string) bool {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(s.rootPath(dir)); err == nil && dir != except {
			return true
		}
	}
	return false
}
