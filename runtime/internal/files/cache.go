package files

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
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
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

// SyncCache brings a sandbox's copy of the cache up to date, now and if the lease has to create
// the sandbox again. A failure is a notice: the command may well not need the files.
func SyncCache(ctx context.Context, lease *sandbox.Lease) {
	if lease.Target().Flags.CachePathBase == "" {
		return
	}
	sync := func(ctx context.Context) {
		if err := syncCacheIfStale(ctx, lease); err != nil {
			lease.Notices.Addf("the profile's cached files and skills were not sent to the sandbox: %v", err)
		}
	}
	sync(ctx)
	lease.AfterRecreate(sync)
}

func syncCacheIfStale(ctx context.Context, lease *sandbox.Lease) error {
	t := lease.Target()
	file := filepath.Join(t.Spec.Dir, "cache.scanned")
	if cacheScanned(file, cacheStamp(t)) {
		return nil
	}
	unlock, err := statefile.Lock(ctx, filepath.Join(t.DirForRemoteFiles(), "cache.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	stamp := cacheStamp(t)
	if cacheScanned(file, stamp) {
		return nil // another call was quicker
	}
	op := NewOp(nil, t, Options{}, lease.Notices)
	op.lease = lease // it stays the caller's to release
	err = op.sendCache(ctx)
	if ctx.Err() != nil {
		return err
	}
	// A failure too is stamped, so that it does not slow every command.
	return errors.Join(err, statefile.Write(file, []byte(stamp)))
}

// cacheStamp changes when a file comes to or leaves one of cacheFolders, or the sandbox is new.
func cacheStamp(t sandbox.Target) string {
	stamp := []byte(t.Record.Generation + " " + t.Paths().Cache)
	for _, folder := range cacheFolders {
		if info, err := os.Lstat(t.Policy.Dirs.Profile + "/" + folder); err == nil {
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
func (op *Op) scanCache(profile transfer.Entry) (tree transfer.Tree, unreadable []string, err error) {
	tree, err = op.hostFiles.List(profile, func(e transfer.Entry) bool {
		name, onHost := path.Base(e.Path), filepath.Join(profile.Path, e.Path)
		switch {
		case e.Path == "cache" && e.Mode.IsDir():
		case !inCache(e.Path) || !e.Mode.IsDir() && !e.Mode.IsRegular():
			return false
		case isCopy(name, fetchedPrefix) || transfer.IsStage(name) || op.hostList().IsCredential(onHost):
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
	return slices.ContainsFunc(cacheFolders, func(folder string) bool {
		return strings.HasPrefix(name+"/", folder+"/")
	})
}
