package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

// A cacheSync is one pass over the cache. It replaces and deletes only what its record shows
// that it wrote, and a file that it cannot send does not hold back the others.
type cacheSync struct {
	op      *Op
	paths   sandbox.Paths
	profile transfer.Entry
	// before is the record as it was found, and now is what this pass makes of it.
	before, now sentCache

	// spool holds a copy of each file that may be sent, so that what is sent is what was checked.
	spool  *os.File
	copies map[string]spooled

	// These paths get a notice.
	unread, blocked, kept []string
}

type spooled struct {
	offset int64
	digest string
}

func (op *Op) sendCache(ctx context.Context) error {
	base := op.paths().Cache
	if base == "" {
		return fmt.Errorf("the backend's cache_path_base, %q, is no place for them", op.located.Flags.CachePathBase)
	}
	before, savedAt, err := loadSentCache(op.target())
	if err != nil {
		return err
	}
	if before.Base != base {
		before = sentCache{Files: map[string]string{}, Wrote: map[string][]sentFile{}}
	}
	profile, err := op.hostFiles.Look(op.policy.Dirs.Profile)
	if err != nil {
		return err
	}
	tree, unreadable, err := op.scanCache(profile)
	if err != nil {
		return err
	}
	s := &cacheSync{op: op, paths: op.paths(), profile: profile, before: before, copies: map[string]spooled{}}
	s.now = sentCache{
		Generation: op.target().Record.Generation, Base: base,
		Files: map[string]string{}, Wrote: maps.Clone(before.Wrote),
	}
	defer s.finish()
	if before.Wrote == nil {
		s.addDigests(tree, savedAt)
	}
	err = s.run(ctx, tree, unreadable)
	if len(s.now.Files)+len(s.now.Wrote)+len(before.Files)+len(before.Wrote) > 0 && !reflect.DeepEqual(s.now, before) {
		err = errors.Join(err, saveSentCache(op.target(), s.now))
	}
	return err
}

func (s *cacheSync) run(ctx context.Context, tree transfer.Tree, unreadable []string) error {
	for _, folder := range unreadable {
		s.leaveUnread(folder)
	}
	files, _ := tree.Files()
	var changed transfer.Tree
	for _, e := range files {
		if s.settle(e) {
			continue
		}
		// One that was blocked is read only when its place has become free.
		if !s.wasBlocked(e) {
			if ok, err := s.copy(e); err != nil {
				return err
			} else if !ok {
				continue
			}
		}
		changed = append(changed, e)
	}
	gone := s.gone(files, unreadable)
	if len(changed)+len(gone) == 0 {
		return nil
	}
	dest, _, err := s.op.sandboxFiles.Look(ctx, s.now.Base)
	if err != nil {
		return err
	}
	if !dest.Missing && !dest.Mode.IsDir() {
		return fmt.Errorf("%s is not a folder there", dest.Path)
	}
	if err := s.remove(ctx, dest, gone); err != nil {
		return err
	}
	return s.send(ctx, dest, tree, changed)
}

// addDigests completes a record that has none, from the files that are as they were then.
func (s *cacheSync) addDigests(tree transfer.Tree, savedAt time.Time) {
	current := map[string]transfer.Entry{}
	for _, e := range tree {
		current[e.Path] = e
	}
	s.now.Wrote = map[string][]sentFile{}
	for key, version := range s.before.Files {
		name, _ := strconv.Unquote(key) // a damaged one is in no folder
		sent := sentFile{Before: savedAt}
		_, err := fmt.Sscanf(version, "%d %o", &sent.Size, &sent.Mode)
		if err != nil || strings.HasSuffix(version, withheldSuffix) || sent.Size > media.MaxFileSize ||
			s.isMounted(name) {
			continue // it was not sent
		}
		if e, hash := current[name], sha256.New(); versionOf(e) == version && s.read(e, hash) == nil {
			sent = sentFile{Size: e.Size, Digest: hex.EncodeToString(hash.Sum(nil))}
		}
		s.now.Wrote[key] = []sentFile{sent}
	}
}

func (s *cacheSync) read(e transfer.Entry, w io.Writer) error {
	return s.op.hostFiles.ReadIn(s.profile.Path)(e, w)
}

func (s *cacheSync) isMounted(name string) bool {
	_, mounted := s.paths.MountedFrom(path.Join(s.now.Base, name))
	return mounted
}

func (s *cacheSync) wasBlocked(e transfer.Entry) bool {
	return s.before.Generation == s.now.Generation &&
		s.before.Files[strconv.Quote(e.Path)] == versionOf(e)+blockedSuffix
}

// mark records what became of a file, and reports whether that is news.
func (s *cacheSync) mark(name, version string) bool {
	key := strconv.Quote(name)
	s.now.Files[key] = version
	return s.before.Files[key] != version
}

func (s *cacheSync) leaveUnread(name string) {
	if s.mark(name, unreadVersion) {
		s.unread = append(s.unread, name)
	}
}

func (s *cacheSync) leaveBlocked(e transfer.Entry) {
	if s.mark(e.Path, versionOf(e)+blockedSuffix) {
		s.blocked = append(s.blocked, e.Path)
	}
}

// settle deals with a file that need not be read, and reports whether e is one.
func (s *cacheSync) settle(e transfer.Entry) bool {
	switch onHost, mounted := s.paths.MountedFrom(path.Join(s.now.Base, e.Path)); {
	case s.before.Generation == s.now.Generation && s.before.Files[strconv.Quote(e.Path)] == versionOf(e):
	case mounted && onHost == filepath.Join(s.profile.Path, e.Path):
	case mounted:
		s.op.notices.Addf("some of the profile's cached files and skills were not sent to the sandbox: " +
			"a folder of this machine is mounted in their place")
	case e.Size > media.MaxFileSize:
		s.op.notices.Addf("%s is larger than %d MiB and was not sent to the sandbox; `hermbox files put` can send it",
			e.Path, media.MaxFileSize>>20)
	default:
		return false
	}
	s.mark(e.Path, versionOf(e))
	return true
}

// copy adds a file to the spool, and reports whether it may be sent.
func (s *cacheSync) copy(e transfer.Entry) (ok bool, err error) {
	if s.spool == nil {
		if s.spool, err = s.op.newSpool(); err != nil {
			return false, err
		}
	}
	offset, err := s.spool.Seek(0, io.SeekCurrent)
	if err != nil {
		return false, err
	}
	hash := sha256.New()
	secret, err := s.op.policy.Secrets.FoundIn(func(w io.Writer) error {
		return s.read(e, io.MultiWriter(w, hash, s.spool))
	})
	var failed *os.PathError
	switch {
	case secret || s.op.policy.Secrets.Contains(e.Path):
		if s.mark(e.Path, versionOf(e)+withheldSuffix) {
			s.op.notices.Addf("%s holds a secret, and was not sent to the sandbox", e.Path)
		}
	case errors.As(err, &failed) && failed.Path == s.spool.Name():
		return false, err
	case err != nil:
		s.leaveUnread(e.Path)
	default:
		s.copies[e.Path] = spooled{offset, hex.EncodeToString(hash.Sum(nil))}
		return true, nil
	}
	if err := s.spool.Truncate(offset); err != nil {
		return false, err
	}
	_, err = s.spool.Seek(offset, io.SeekStart)
	return false, err
}

// gone returns the paths that were written and have left the cache, or now hold a secret.
func (s *cacheSync) gone(files transfer.Tree, unreadable []string) (gone []string) {
	present := map[string]bool{}
	for _, e := range files {
		present[e.Path] = true
	}
	for key := range s.now.Wrote {
		name, _ := strconv.Unquote(key) // a damaged one is in no folder
		switch {
		case present[name] && !strings.HasSuffix(s.now.Files[key], withheldSuffix):
		case slices.ContainsFunc(unreadable, func(folder string) bool { return paths.Within(name, folder) }):
		case !inCache(name) || name != path.Clean(name) || s.isMounted(name):
			delete(s.now.Wrote, key)
		default:
			gone = append(gone, name)
		}
	}
	slices.Sort(gone)
	return gone
}

// finish gives the notices, and drops the spool.
func (s *cacheSync) finish() {
	if s.spool != nil {
		s.spool.Close()
	}
	if len(s.unread) > 0 {
		s.op.notices.Addf("these cached files or skills cannot be read, or are still being written, "+
			"and were not sent to the sandbox: %s", someOf(s.unread))
	}
	if len(s.blocked) > 0 {
		s.op.notices.Addf("these cached files or skills were not sent, since the sandbox has its own, "+
			"a changed copy or a "+
			"read-only folder in their place: %s; to get the profile's, move those out of %s there",
			someOf(s.blocked), s.now.Base)
	}
	if len(s.kept) > 0 {
		s.op.notices.Addf("these cached files or skills were left in %s in the sandbox, "+
			"since they have changed there: %s",
			s.now.Base, someOf(s.kept))
	}
}

// someOf names the first few of a list.
func someOf(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
