package docker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/hermbox/hermbox/runtime/backend"
)

// ownDigest names something of this user's on this machine, since an engine may serve many.
func ownDigest(values ...string) string {
	machine, _ := os.Hostname() // without one, the other values still tell most things apart
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q", machine, os.Getuid(), values))
	return fmt.Sprintf("%x", sum[:8])
}

// profileOf stays the same if the profile's state is deleted, which sandboxes' IDs do not.
func profileOf(sandbox backend.Sandbox) string { return ownDigest(filepath.Dir(sandbox.Dir)) }

// reapOrphans removes the profile's containers that no sweep would find, because their
// records are gone. Their volumes stay.
func (e *engine) reapOrphans(ctx context.Context, sandbox backend.Sandbox) (notices []string) {
	if !setting[bool](sandbox, "orphan_reaper") || sandbox.IdleSeconds == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	listed, err := e.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", profileLabel+"="+profileOf(sandbox)))})
	for _, c := range listed {
		name := c.Labels[sandboxLabel]
		_, recordErr := os.Stat(filepath.Join(filepath.Dir(sandbox.Dir), filepath.Base(name)))
		if !errors.Is(recordErr, fs.ErrNotExist) || time.Since(time.Unix(c.Created, 0)).Seconds() < 2*float64(sandbox.IdleSeconds) {
			continue
		}
		if removeErr := e.remove(ctx, c.ID); removeErr != nil {
			err = removeErr
			continue
		}
		notices = append(notices, "the container "+name+" had lost its record and was removed; any volumes of that name are kept")
	}
	if err != nil {
		notices = append(notices, "containers that have lost their record could not be removed: "+reason(err))
	}
	return notices
}
