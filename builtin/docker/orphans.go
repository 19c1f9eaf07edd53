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

	"github.com/hermbox/hermbox/runtime/backend"
)

// ownDigest names something of this user's on this machine, since an engine may serve many.
func ownDigest(profile backend.Profile, values ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q", profile.HostName(), os.Getuid(), values))
	return fmt.Sprintf("%x", sum[:8])
}

// profileOf differs between two machines that were given the same profile, as CI containers are.
func profileOf(sandbox backend.Sandbox) string {
	machine, _ := os.Hostname() // without one, the profile's ID still tells most things apart
	return hash([]string{machine, sandbox.Profile.ID()})[:16]
}

// removeOrphans removes the profile's containers that no sweep would find, because their
// records are gone. Their volumes stay.
func (e *engine) removeOrphans(ctx context.Context, sandbox backend.Sandbox) (notices []string) {
	if !setting[bool](sandbox, "orphan_reaper") || sandbox.IdleSeconds == 0 || sandbox.Trial {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	listed, err := e.ContainerList(ctx, container.ListOptions{
		All: true, Filters: labelled(profileLabel, profileOf(sandbox)),
	})
	for _, c := range listed {
		name := c.Labels[sandboxLabel]
		_, recordErr := os.Stat(filepath.Join(filepath.Dir(sandbox.Dir), filepath.Base(name)))
		young := time.Since(time.Unix(c.Created, 0)).Seconds() < 2*float64(sandbox.IdleSeconds)
		if !belongsToSandbox(c) || !errors.Is(recordErr, fs.ErrNotExist) || young {
			continue
		}
		removeErr := e.removeHelpers(ctx, name)
		if removeErr == nil {
			removeErr = e.remove(ctx, c.ID, c.Labels)
		}
		if removeErr != nil {
			err = removeErr
			continue
		}
		notices = append(notices,
			"the container "+nameOf(c)+" had lost its record and was removed; any volumes of that name are kept")
	}
	if err != nil {
		notices = append(notices,
			"containers that have lost their record could not be removed: "+fromEngine(err).Error())
	}
	return notices
}
