package runtime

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
	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

// A cacheSync is one pass over the cache. It replaces and deletes only what its record shows
// that it wrote, and a file that it cannot send does not hold back the others.
type cacheSync struct {
	files   *courier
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

func (c *courier) sendCache(ctx context.Context) error {
	base := c.cacheBase()
	if base == "" {
		return fmt.Errorf("the backend's cache_path_base, %q, is no place for them", c.flags.CachePathBase)
	}
	before, savedAt, err := c.runtime.loadSentCache(c.target)
	if err != nil {
		return err
	}
	if before.Base != base {
		before = sentCache{Files: map[string]string{}, Wrote: map[string][]sentFile{}}
	}
	profile, err := c.host.Look(c.runtime.profile)
	if err != nil {
		return err
	}
	tree, unreadable, err := c.scanCache(profile)
	if err != nil {
		return err
	}
	s := &cacheSync{files: c, profile: profile, before: before, copies: map[string]spooled{}}
	s.now = sentCache{Life: c.record.Life, Base: base, Files: map[string]string{}, Wrote: maps.Clone(before.Wrote)}
	defer s.finish()
	if before.Wrote == nil {
		s.addDigests(tree, savedAt)
	}
	err = s.run(ctx, tree, unreadable)
	if len(s.now.Files)+len(s.now.Wrote)+len(before.Files)+len(before.Wrote) > 0 && !reflect.DeepEqual(s.now, before) {
		err = errors.Join(err, c.runtime.saveSentCache(c.target, s.now))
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
	dest, _, err := s.files.sandbox.Look(ctx, s.now.Base)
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
		if err != nil || strings.HasSuffix(version, withheldSuffix) || sent.Size > media.MaxFileSize || s.isMounted(name) {
			continue // it was not sent
		}
		if e, hash := current[name], sha256.New(); versionOf(e) == version && s.read(e, hash) == nil {
			sent = sentFile{Size: e.Size, Digest: hex.EncodeToString(hash.Sum(nil))}
		}
		s.now.Wrote[key] = []sentFile{sent}
	}
}

func (s *cacheSync) read(e transfer.Entry, w io.Writer) error {
	return s.files.host.ReadIn(s.profile.Path)(e, w)
}

func (s *cacheSync) isMounted(name string) bool {
	_, mounted := s.files.mountedFrom(path.Join(s.now.Base, name))
	return mounted
}

func (s *cacheSync) wasBlocked(e transfer.Entry) bool {
	return s.before.Life == s.now.Life && s.before.Files[strconv.Quote(e.Path)] == versionOf(e)+blockedSuffix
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

func (s *cacheSync) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.files.notices, text) {
		s.files.notices = append(s.files.notices, text)
	}
}

// settle deals with a file that need not be read, and reports whether e is one.
func (s *cacheSync) settle(e transfer.Entry) bool {
	switch onHost, mounted := s.files.mountedFrom(path.Join(s.now.Base, e.Path)); {
	case s.before.Life == s.now.Life && s.before.Files[strconv.Quote(e.Path)] == versionOf(e):
	case mounted && onHost == filepath.Join(s.profile.Path, e.Path):
	case mounted:
		s.notice("some of the profile's cached files and skills were not sent to the sandbox: " +
			"a folder of this machine is mounted in their place")
	case e.Size > media.MaxFileSize:
		s.notice("%s is larger than %d MiB and was not sent to the sandbox; `hermbox files put` can send it",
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
		if s.spool, err = s.files.newSpool(); err != nil {
			return false, err
		}
	}
	offset, err := s.spool.Seek(0, io.SeekCurrent)
	if err != nil {
		return false, err
	}
	hash := sha256.New()
	secret, err := s.files.secrets.FoundIn(func(w io.Writer) error { return s.read(e, io.MultiWriter(w, hash, s.spool)) })
	var failed *os.PathError
	switch {
	case secret || s.files.secrets.Contains(e.Path):
		if s.mark(e.Path, versionOf(e)+withheldSuffix) {
			s.notice("%s holds a secret, and was not sent to the sandbox", e.Path)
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

func (s *cacheSync) survey(ctx context.Context, dest transfer.Entry, names []string) (transfer.Survey, error) {
	return s.files.sandbox.Survey(ctx, dest, slices.Concat(transfer.Parents(names), names))
}

// identify asks for the digests of files in the sandbox, and for their times if any will be needed.
func (s *cacheSync) identify(ctx context.Context, dest transfer.Entry, files transfer.Tree) (map[string]transfer.Identity, error) {
	timed := slices.ContainsFunc(files, func(e transfer.Entry) bool {
		return slices.ContainsFunc(s.now.Wrote[strconv.Quote(e.Path)], func(sent sentFile) bool { return sent.Digest == "" })
	})
	return s.files.sandbox.Identify(ctx, dest.Path, files, timed)
}

// mayHaveWritten reports whether a file in the sandbox has the size of one that sync put there.
func (s *cacheSync) mayHaveWritten(there transfer.Entry) bool {
	return slices.ContainsFunc(s.now.Wrote[strconv.Quote(there.Path)], func(sent sentFile) bool { return sent.Size == there.Size })
}

func (s *cacheSync) remove(ctx context.Context, dest transfer.Entry, gone []string) error {
	survey, err := s.survey(ctx, dest, gone)
	if err != nil {
		return err
	}
	var candidates transfer.Tree
	for _, name := range gone {
		if there, ok := survey.Found[name]; ok && there.Mode.IsRegular() && s.mayHaveWritten(there) && survey.CanWrite(name) {
			candidates = append(candidates, there)
		}
	}
	ids, err := s.identify(ctx, dest, candidates)
	if err != nil {
		return err
	}
	digests := map[string]string{}
	var kept []string
	for _, name := range gone {
		if there, ok := survey.Found[name]; s.now.wrote(strconv.Quote(name), there, ids[name]) {
			digests[name] = ids[name].Digest
		} else if ok {
			kept = append(kept, name)
		}
	}
	if err := s.files.sandbox.Remove(ctx, dest.Path, digests); err != nil {
		return err
	}
	s.kept = kept
	for _, name := range gone {
		delete(s.now.Wrote, strconv.Quote(name))
	}
	return nil
}

// choose returns those of the changed files that may be written, and the digest of what
// each would replace.
func (s *cacheSync) choose(ctx context.Context, dest transfer.Entry, changed transfer.Tree) (map[string]string, error) {
	survey, err := s.survey(ctx, dest, changed.Paths())
	if err != nil {
		return nil, err
	}
	replaces := map[string]string{}
	var doubtful, theirs transfer.Tree
	for _, e := range changed {
		there, exists := survey.Found[e.Path]
		switch {
		case !exists && survey.CanWrite(e.Path):
			replaces[e.Path] = ""
		case !exists || !there.Mode.IsRegular() || s.wasBlocked(e):
			s.leaveBlocked(e)
		case there.Size == e.Size && s.before.Files[strconv.Quote(e.Path)] == versionOf(e):
			s.mark(e.Path, versionOf(e)) // it has outlived a restart
		case there.Size == e.Size || s.mayHaveWritten(there):
			doubtful, theirs = append(doubtful, e), append(theirs, there)
		default:
			s.leaveBlocked(e)
		}
	}
	ids, err := s.identify(ctx, dest, theirs)
	if err != nil {
		return nil, err
	}
	for i, e := range doubtful {
		id, key := ids[e.Path], strconv.Quote(e.Path)
		ours, same := s.now.wrote(key, theirs[i], id), id.Digest == s.copies[e.Path].digest
		if ours {
			s.now.Wrote[key] = []sentFile{{Size: theirs[i].Size, Digest: id.Digest}}
		}
		switch {
		case same && (!ours || theirs[i].Mode == e.Mode):
			s.mark(e.Path, versionOf(e))
		case ours && survey.CanWrite(e.Path):
			replaces[e.Path] = id.Digest
		default:
			s.leaveBlocked(e)
		}
	}
	return replaces, nil
}

func (s *cacheSync) send(ctx context.Context, dest transfer.Entry, tree, changed transfer.Tree) error {
	replaces, err := s.choose(ctx, dest, changed)
	if err != nil {
		return err
	}
	sending := map[string]sentFile{}
	for _, e := range changed {
		_, chosen := replaces[e.Path]
		if chosen && s.wasBlocked(e) {
			if chosen, err = s.copy(e); err != nil {
				return err
			}
		}
		if chosen {
			sending[e.Path] = sentFile{Size: e.Size, Digest: s.copies[e.Path].digest}
		}
	}
	if len(sending) == 0 {
		return nil
	}
	// The record comes first, or a file whose arrival went unseen would pass for the sandbox's own.
	for name, sent := range sending {
		key := strconv.Quote(name)
		if replaces[name] == "" {
			delete(s.now.Wrote, key)
		}
		s.now.Wrote[key] = slices.Concat(s.now.Wrote[key], []sentFile{sent})
	}
	if err := s.files.runtime.saveSentCache(s.files.target, s.now); err != nil {
		return err
	}
	folders := transfer.Parents(slices.Collect(maps.Keys(sending)))
	tree = slices.DeleteFunc(slices.Clone(tree), func(e transfer.Entry) bool {
		_, isFolder := slices.BinarySearch(folders, e.Path)
		return !isFolder && sending[e.Path].Digest == ""
	})
	if err := s.files.sandbox.Update(ctx, dest, tree, replaces, func(e transfer.Entry, w io.Writer) error {
		return transfer.Copy(w, io.NewSectionReader(s.spool, s.copies[e.Path].offset, e.Size), e)
	}); err != nil {
		return err
	}
	files, _ := tree.Files()
	for _, e := range files {
		s.mark(e.Path, versionOf(e))
		s.now.Wrote[strconv.Quote(e.Path)] = []sentFile{sending[e.Path]}
	}
	return nil
}

// finish gives the notices, and drops the spool.
func (s *cacheSync) finish() {
	if s.spool != nil {
		s.spool.Close()
	}
	if len(s.unread) > 0 {
		s.notice("not sent to the sandbox yet, being unreadable or still being written: %s", someOf(s.unread))
	}
	if len(s.blocked) > 0 {
		s.notice("not sent to the sandbox, which has its own or a changed file in the way, or a read-only folder: %s; "+
			"move that out of %s there to get the profile's", someOf(s.blocked), s.now.Base)
	}
	if len(s.kept) > 0 {
		s.notice("not deleted from %s in the sandbox, having been changed or made read-only there: %s", s.now.Base, someOf(s.kept))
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
