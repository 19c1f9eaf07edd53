package runtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// cacheFolders are the profile's folders that a sandbox is sent.
var cacheFolders = []string{
	"cache/documents", "cache/images", "cache/audio", "cache/videos", "cache/screenshots", "cache/web",
	"cache/delegation", "cache/spillover", "cache/generated", "images", "attachments", "composer-pastes", "skills",
}

// rescanAfter is how long a change may go unseen if it does not touch one of cacheFolders
// itself, as a file that arrives in one does.
const rescanAfter = 5 * time.Second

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
	unlock, err := statefile.Lock(ctx, filepath.Join(r.cacheRecordDir(t), "cache.lock"))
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

// scanCache lists what a sandbox may be sent: no link, nothing on the denylist, and
// nothing that was fetched from a sandbox. It also returns the folders that it cannot read.
func (c *courier) scanCache(profile transfer.Entry) (tree transfer.Tree, unreadable []string, err error) {
	tree, err = c.host.List(profile, func(e transfer.Entry) bool {
		name, onHost := path.Base(e.Path), filepath.Join(profile.Path, e.Path)
		switch {
		case e.Path == "cache" && e.Mode.IsDir():
		case !inCache(e.Path) || !e.Mode.IsDir() && !e.Mode.IsRegular():
			return false
		case isCopy(name, fetchedPrefix) || transfer.IsStage(name) || c.hostList().IsCredential(onHost):
			return false
		}
		if e.Mode.IsDir() && !canList(onHost) {
			unreadable = append(unreadable, e.Path)
			return false
		}
		return true
	})
	return tree, unreadable, err
}

func canList(dir string) bool {
	// With the dot, the folder must be searchable too.
	folder, err := os.Open(dir + string(filepath.Separator) + ".")
	if err == nil {
		folder.Close()
	}
	return err == nil
}

// inCache reports whether a path from the profile lies in one of cacheFolders.
func inCache(name string) bool {
	return slices.ContainsFunc(cacheFolders, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
}
