package docker

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
	"github.com/hermbox/hermbox/internal/tail"
)

// A stash is a directory on this machine with a tar of each of a container's tmpfs mounts.
// It exists only when complete, and from before the container is stopped until its files are
// back in a running one. The engine's own archives leave out a tmpfs, so tar runs in the
// container, as its user. Nothing is ever unpacked on this machine.
type stash string

func (c *creation) stash() stash { return stash(filepath.Join(c.sandbox.Dir, "stash")) }

func (s stash) exists() bool {
	_, err := os.Stat(string(s))
	return err == nil
}

func archiveName(dir string) string { return url.QueryEscape(dir) + ".tar" }

// Both scripts take a directory, and then options for tar. GNU tar ends with 1 if a file grew meanwhile.
const (
	packScript = `cd -- "$1" && shift && shopt -s dotglob nullglob && files=(./*) || exit
((${#files[@]})) || exit 0
[[ $(tar --version 2>/dev/null) == *GNU* ]] || exec tar -cf - "$@" "${files[@]}"
tar --sparse --format=posix -cf - "$@" "${files[@]}" || (($? == 1))`
	unpackScript = `mkdir -p -- "$1" && cd -- "$1" && shift && exec tar -xpf - "$@"`
)

// memoryDirs returns the directories whose files go when the container stops. /run is only for running processes.
func memoryDirs(c *container.InspectResponse) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.HostConfig.Tmpfs)), func(dir string) bool {
		return dir == "/run"
	})
}

func isBelow(path, dir string) bool { return strings.HasPrefix(path, dir+"/") }

func exclusions(dir string, mounts []string) (options []string) {
	for _, target := range mounts {
		if isBelow(target, dir) {
			options = append(options, "--exclude=."+strings.TrimPrefix(target, dir))
		}
	}
	return options
}

// save fills the stash from a running container.
func (c *creation) save(ctx context.Context, old *container.InspectResponse) error {
	partial := string(c.stash()) + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if old.State.Paused {
		if err := c.engine.resume(ctx, old.ID); err != nil {
			return err
		}
	}
	mounts := memoryDirs(old)
	for _, m := range old.Mounts {
		mounts = append(mounts, m.Destination)
	}
	for _, dir := range memoryDirs(old) {
		archive := filepath.Join(partial, archiveName(dir))
		if err := c.pack(ctx, old.ID, dir, exclusions(dir, mounts), archive); err != nil {
			return abi.Errorf(abi.AsError(err).Kind, "the settings take a new container, "+
				"but the files in %s cannot be carried over: %w", dir, backenderr.Cause(err)).
				WithHint("change the settings back, or give up all that is in %s with `docker stop %s`",
					strings.Join(memoryDirs(old), ", "), c.sandbox.ID)
		}
	}
	return os.Rename(partial, string(c.stash()))
}

func (c *creation) pack(ctx context.Context, id, dir string, options []string, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	archive := &checkedWriter{to: file}
	err = c.runScript(ctx, id, packScript, append([]string{dir}, options...), strings.NewReader(""), archive)
	if archive.err != nil {
		return archive.err
	}
	return errors.Join(err, file.Sync())
}

// A checkedWriter remembers the failure that [engine.run] would pass over.
type checkedWriter struct {
	to  io.Writer
	err error
}

func (w *checkedWriter) Write(p []byte) (n int, err error) {
	if n, err = w.to.Write(p); err != nil {
		w.err = err
	}
	return n, err
}

func (c *creation) runScript(
	ctx context.Context, id, script string, args []string, stdin io.Reader, stdout io.Writer,
) error {
	said := tail.New(maxMessage)
	process := container.ExecOptions{Cmd: append([]string{"bash", "-p", "-c", script, "bash"}, args...)}
	status, err := c.engine.run(ctx, id, process, stdin, stdout, said)
	if err == nil && status != 0 {
		return abi.Errorf(abi.Unsupported, "tar ended with status %d: %s", status, said.LastLine())
	}
	return err
}

// restore unpacks the stash in a running container, but never into one of the operator's
// mounts. It returns the directories of which that may have left something out.
func (c *creation) restore(ctx context.Context, id string) (leftOut []string, _ error) {
	entries, err := os.ReadDir(string(c.stash()))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found, err := c.engine.ContainerInspect(ctx, id)
	if err != nil {
		return nil, c.engine.explain("looking at the container", err)
	}
	var theirs []string
	for _, m := range found.Mounts {
		if m.Type != mount.TypeTmpfs && !strings.HasPrefix(m.Name, c.sandbox.ID) {
			theirs = append(theirs, m.Destination)
		}
	}
	for _, entry := range entries {
		dir, _ := url.QueryUnescape(strings.TrimSuffix(entry.Name(), ".tar")) // archiveName made it
		if info, err := entry.Info(); err == nil && info.Size() == 0 {
			continue
		}
		_, inMemory := found.HostConfig.Tmpfs[dir]
		covers := func(target string) bool { return target == dir || isBelow(dir, target) }
		if !inMemory && !slices.Contains(c.spec.own, dir) &&
			(slices.ContainsFunc(theirs, covers) || found.HostConfig.ReadonlyRootfs) {
			leftOut = append(leftOut, dir)
			continue
		}
		archive, options := filepath.Join(string(c.stash()), entry.Name()), exclusions(dir, theirs)
		if len(options) > 0 && hasAnyOf(archive, dir, theirs) {
			leftOut = append(leftOut, dir)
		}
		if err := c.unpack(ctx, id, dir, options, archive); err != nil {
			return nil, abi.Errorf(abi.AsError(err).Kind, "the files in %s cannot be put in the container: %w",
				dir, backenderr.Cause(err)).
				WithHint("change the settings back, or move the folder %s, which has them, elsewhere", c.stash())
		}
	}
	return leftOut, nil
}

// hasAnyOf reports whether a directory's archive may have something at or below one of the paths.
func hasAnyOf(archive, dir string, paths []string) bool {
	file, err := os.Open(archive)
	if err != nil {
		return true
	}
	defer file.Close()
	for entries := tar.NewReader(file); ; {
		header, err := entries.Next()
		if err != nil {
			return !errors.Is(err, io.EOF)
		}
		name := dir + strings.TrimSuffix(strings.TrimPrefix(header.Name, "."), "/")
		if slices.ContainsFunc(paths, func(path string) bool { return name == path || isBelow(name, path) }) {
			return true
		}
	}
}

func (c *creation) unpack(ctx context.Context, id, dir string, options []string, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.runScript(ctx, id, unpackScript, append([]string{dir}, options...), file, io.Discard)
}

// dropStash removes the stash, but for the archives of directories that were left out.
func (c *creation) dropStash(leftOut []string) error {
	if !c.stash().exists() {
		return nil
	}
	// It goes in one step, so that a part is never taken for the whole.
	kept, err := os.MkdirTemp(c.sandbox.Dir, "files-")
	if err != nil {
		return err
	}
	if err := errors.Join(os.Remove(kept), os.Rename(string(c.stash()), kept)); err != nil {
		return err
	}
	if len(leftOut) == 0 {
		return os.RemoveAll(kept)
	}
	archives, _ := os.ReadDir(kept) // what stays goes with the sandbox
	for _, archive := range archives {
		if !slices.ContainsFunc(leftOut, func(dir string) bool { return archiveName(dir) == archive.Name() }) {
			_ = os.Remove(filepath.Join(kept, archive.Name()))
		}
	}
	c.notef("the new container's mounts leave no place for some or all of what was in %s; "+
		"there are copies in %s until the sandbox is removed",
		strings.Join(leftOut, ", "), kept)
	return nil
}
