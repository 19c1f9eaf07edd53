package runtime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

// cacheFolders are the profile's folders that a sandbox is sent.
var cacheFolders = []string{
	"cache/documents", "cache/images", "cache/audio", "cache/videos", "cache/screenshots", "cache/web",
	"cache/delegation", "cache/spillover", "cache/generated", "images", "attachments", "composer-pastes", "skills",
}

const (
	// rescanAfter is how long a change may go unseen if it does not touch one of
	// cacheFolders itself, as a file that arrives in one does.
	rescanAfter = 5 * time.Second

	cacheFormat = 1
)

// syncCache brings the sandbox's copy of the cache up to date. A failure is a notice: the
// command may well not need the files.
func (r *Runtime) syncCache(ctx context.Context, t *target) {
	if t.flags.CachePathBase == "" {
		return
	}
	file := filepath.Join(t.sandbox.Dir, "cache.scanned")
	if cacheScanned(file, r.cacheStamp(t)) {
		return
	}
	unlock, err := statefile.Lock(ctx, filepath.Join(t.sandbox.Dir, "cache.lock"))
	if err == nil {
		defer unlock()
		stamp := r.cacheStamp(t)
		if cacheScanned(file, stamp) {
			return // another call was quicker
		}
		// A failure too is stamped, so that it does not slow every command.
		if err = r.Session("").newCourier(t, FileOptions{}).sendCache(ctx); ctx.Err() == nil {
			err = errors.Join(err, statefile.Write(file, []byte(stamp)))
		}
	}
	if err != nil {
		t.notices = append(t.notices, fmt.Sprintf("the profile's cached files and skills were not sent to the sandbox: %v", err))
	}
}

// cacheStamp changes when a file comes to or leaves one of cacheFolders, or the sandbox is new.
func (r *Runtime) cacheStamp(t *target) string {
	stamp := []byte(t.record.Life + " " + t.cacheBase())
	for _, folder := range cacheFolders {
		if info, err := os.Lstat(r.profile + "/" + folder); err == nil {
			stamp = fmt.Append(stamp, " ", folder, "=", info.ModTime().UnixNano())
		}
	}
	return string(stamp)
}

func cacheScanned(file, stamp string) bool {
	info, err := os.Stat(file)
	if err != nil || time.Since(info.ModTime()).Abs() > rescanAfter {
		return false
	}
	stored, err := os.ReadFile(file)
	return err == nil && string(stored) == stamp
}

// A sentCache records what one life of a sandbox has been sent.
type sentCache struct {
	Life string `json:"life"`
	Base string `json:"base"`
	// Files maps the path of each, from the profile, to its version. Paths are quoted,
	// since JSON would change one that is not UTF-8.
	Files map[string]string `json:"files"`
}

// withheldSuffix ends the version of a file that was left out for its secret.
const withheldSuffix = " withheld"

func (s sentCache) has(key string) bool {
	return s.Files[key] != "" && !strings.HasSuffix(s.Files[key], withheldSuffix)
}

func versionOf(e transfer.Entry) string {
	return fmt.Sprintf("%d %o %d", e.Size, e.Mode, e.Modified.UnixNano())
}

func (c *courier) sendCache(ctx context.Context) error {
	base := c.cacheBase()
	if base == "" {
		return fmt.Errorf("the backend's cache_path_base, %q, is no place for them", c.flags.CachePathBase)
	}
	record := filepath.Join(c.target.sandbox.Dir, "cache.json")
	sent, err := statefile.Load[sentCache](record, cacheFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrDamaged) {
		return err
	}
	if sent.Base != base {
		sent.Files = nil
	}
	profile, tree, err := c.scanCache()
	if err != nil {
		return err
	}

	now := sentCache{Life: c.record.Life, Base: base, Files: map[string]string{}}
	files, _ := tree.Files()
	changed := map[string]bool{}
	for _, e := range files {
		key := strconv.Quote(e.Path)
		now.Files[key] = versionOf(e)
		switch onHost, mounted := c.mountedFrom(path.Join(base, e.Path)); {
		case sent.Life == now.Life && sent.Files[key] == now.Files[key]:
		case mounted && onHost == filepath.Join(profile.Path, e.Path):
		case mounted:
			c.notices = append(c.notices, "some of the profile's cached files and skills were not sent to the sandbox: a folder of this machine is mounted in their place")
		case e.Size > media.MaxFileSize:
			c.notices = append(c.notices, fmt.Sprintf("%s is larger than %d MiB and was not sent to the sandbox; `hermbox files put` can send it", e.Path, media.MaxFileSize>>20))
		case c.fileHoldsSecret(profile.Path, e):
			// With a version of its own, it is looked at again, but gets one notice.
			now.Files[key] += withheldSuffix
			if sent.Files[key] != now.Files[key] {
				c.notices = append(c.notices, e.Path+" holds a secret, and was not sent to the sandbox")
			}
		default:
			for name := e.Path; name != "."; name = path.Dir(name) {
				changed[name] = true
			}
		}
	}
	if maps.Equal(sent.Files, now.Files) && len(changed) == 0 {
		return nil
	}
	var removed transfer.Tree
	for key := range sent.Files {
		name, _ := strconv.Unquote(key) // a damaged one is in no folder
		if _, mounted := c.mountedFrom(path.Join(base, name)); sent.has(key) && !now.has(key) && inCache(name) && !mounted {
			removed = append(removed, transfer.Entry{Path: name})
		}
	}
	tree = slices.DeleteFunc(tree, func(e transfer.Entry) bool { return !changed[e.Path] })

	dest, _, err := c.sandbox.Look(ctx, base)
	if err == nil && !dest.Missing {
		err = c.sandbox.Remove(ctx, dest.Path, removed)
	}
	if err == nil && len(tree) > 0 {
		err = c.sandbox.WriteTree(ctx, dest, 0o700, tree, c.host.ReadIn(profile.Path))
	}
	if err != nil {
		return err
	}
	return statefile.Save(record, cacheFormat, now)
}

// scanCache lists what a sandbox may be sent: no link, nothing on the denylist, and
// nothing that was fetched from a sandbox.
func (c *courier) scanCache() (transfer.Entry, transfer.Tree, error) {
	profile, err := c.host.Look(c.runtime.profile)
	if err != nil {
		return profile, nil, err
	}
	tree, err := c.host.List(profile, func(e transfer.Entry) bool {
		if e.Path == "cache" {
			return e.Mode.IsDir()
		}
		name := path.Base(e.Path)
		return inCache(e.Path) && (e.Mode.IsDir() || e.Mode.IsRegular()) && !isCopy(name, fetchedPrefix) && !transfer.IsStage(name) &&
			!c.hostList().IsCredential(filepath.Join(profile.Path, e.Path))
	})
	return profile, tree, err
}

// inCache reports whether a path from the profile lies in one of cacheFolders.
func inCache(name string) bool {
	return slices.ContainsFunc(cacheFolders, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
}
