package docker

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
)

// While a container is replaced, names say how far that has come, so that a later process
// can clear up after a killed one. They follow the sandbox's ID.
const (
	// nextInfix marks a container that has not taken over. It never holds the only copy of a file.
	nextInfix = "-next-"
	// previousSuffix marks the old container from just before the new one takes its name.
	previousSuffix = "-previous"
	// keptInfix marks a container that is kept for its files, since the image has changed.
	keptInfix = "-kept-"
)

// copyTimeout bounds a replacement, which copies all that commands have written.
const copyTimeout = time.Hour

func nextName(sandboxID string) string {
	return sandboxID + nextInfix + strings.ToLower(rand.Text()[:8])
}

func (c *creation) keptName(image string) string { return c.sandbox.ID + keptInfix + hash(image)[:8] }

// replace makes a new container with the old one's files. The old one goes only once the new one runs.
func (c *creation) replace(ctx context.Context, old *container.InspectResponse) (string, error) {
	e := c.engine
	from, err := c.configuredImage(ctx)
	if err != nil {
		return "", err
	}
	c.sandbox.Host.Progress("moving the sandbox's files to a new container")
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	// Settings that the engine rejects are found out while the old container is undisturbed.
	id, notices, err := c.create(ctx, nextName(c.sandbox.ID), from, old)
	if err != nil {
		return "", err
	}
	if !old.State.Running && !c.stash().exists() {
		c.noteRestart(old)
	}
	id, leftOut, err := c.startSuccessor(ctx, old, id, from)
	if err != nil {
		// The old container is left for a command whose settings match it, and whose mounts are checked.
		cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		return "", errors.Join(err, c.removeUnused(cleanupCtx))
	}
	c.notices = append(c.notices, notices...)
	if err := e.rename(ctx, old.ID, c.sandbox.ID+previousSuffix); err != nil {
		return "", err
	}
	if err := e.rename(ctx, id, c.sandbox.ID); err != nil {
		return "", err
	}
	if err := c.dropStash(leftOut); err != nil {
		return "", err
	}
	return id, c.finish(ctx)
}

// startSuccessor stops the old container and starts its successor. blank was made from the configured
// image, and is the successor only if there is no container of that image to copy.
func (c *creation) startSuccessor(
	ctx context.Context, old *container.InspectResponse, blank string, from origin,
) (id string, leftOut []string, err error) {
	e := c.engine
	if old.State.Running {
		if err := c.save(ctx, old); err != nil {
			return "", nil, err
		}
		if err := e.stop(ctx, old.ID); err != nil {
			return "", nil, err
		}
	}
	source := old
	if !c.spec.hasImage(old, from) {
		if source, err = e.find(ctx, c.sandbox.ID, c.keptName(c.spec.imageName())); err != nil {
			return "", nil, err
		}
	}
	id = blank
	if source != nil {
		if err := e.removeContainer(ctx, blank, true); err != nil {
			return "", nil, err
		}
		if from, err = c.copyOf(ctx, source); err != nil {
			return "", nil, err
		}
		if id, _, err = c.create(ctx, nextName(c.sandbox.ID), from, old); err != nil {
			return "", nil, err
		}
	}
	if err := c.boot(ctx, id); err != nil {
		return "", nil, err
	}
	leftOut, err = c.restore(ctx, id)
	return id, leftOut, err
}

// removeUnused removes the containers that never took over, with the images that were made for them.
func (c *creation) removeUnused(ctx context.Context) error {
	e := c.engine
	all, err := e.containersOf(ctx, c.sandbox.ID)
	if err != nil {
		return err
	}
	for _, next := range all {
		if !strings.HasPrefix(nameOf(next), c.sandbox.ID+nextInfix) {
			continue
		}
		if err := e.removeContainer(ctx, next.ID, next.Labels[borrowsLabel] != "true"); err != nil {
			return err
		}
		if strings.HasPrefix(next.Image, copyRepository(c.sandbox.ID)+":") {
			_, _ = e.ImageRemove(ctx, next.Image, image.RemoveOptions{}) // failing that, it goes with the sandbox
		}
	}
	return nil
}

// finish deals with the container that has just been replaced.
func (c *creation) finish(ctx context.Context) error {
	e, id := c.engine, c.sandbox.ID
	previous, err := e.find(ctx, id, id+previousSuffix)
	if err != nil || previous == nil {
		return err
	}
	current, err := e.find(ctx, id, id)
	if err != nil || current == nil {
		return err
	}
	c.noteUnmounted(previous, current)
	c.notices = append(c.notices, c.spec.transienceNotices(current)...)
	source := current.Config.Labels[sourceLabel]
	if source == previous.ID {
		c.notef("the sandbox's settings have changed, so it has a new container; " +
			"its files are kept, and its processes were ended")
		return e.removeContainer(ctx, previous.ID, false)
	}
	if source != "" {
		c.notef("the files that were kept for the image %s are back", current.Config.Labels[imageLabel])
		if err := e.removeContainer(ctx, source, false); err != nil {
			return err
		}
	}
	was := imageOf(previous)
	name := c.keptName(was)
	if taken, err := e.find(ctx, id, name); err != nil {
		return err
	} else if taken != nil { // only the newest comes back
		if err := e.rename(ctx, taken.ID, name+"-"+taken.ID[:8]); err != nil {
			return err
		}
	}
	c.notef("the sandbox's settings have changed to another image, "+
		"so only %s, %s and the temporary directories came over; "+
		"the rest is in the stopped container %[3]s, and comes back with the image %[4]s; "+
		"`docker cp %[3]s:PATH .` copies from it, "+
		"and `docker rm %[3]s` or `hermbox sessions purge` removes it", homeDir, workspaceDir, name, was)
	return e.rename(ctx, previous.ID, name)
}

// restoreKept gives a sandbox that has no container the one that was kept for its image, if any.
func (c *creation) restoreKept(ctx context.Context) (*container.InspectResponse, error) {
	kept, err := c.engine.find(ctx, c.sandbox.ID, c.keptName(c.spec.imageName()))
	if err != nil || kept == nil {
		return nil, err
	}
	c.notef("the sandbox's container had gone, and the one that was kept for the image %s is back", imageOf(kept))
	return kept, c.engine.rename(ctx, kept.ID, c.sandbox.ID)
}

// findCurrent returns the sandbox's container, if it has one, after undoing or finishing a
// replacement that was cut short.
func (c *creation) findCurrent(ctx context.Context) (*container.InspectResponse, error) {
	e, id := c.engine, c.sandbox.ID
	found, err := e.find(ctx, id, id)
	if err != nil {
		return nil, err
	}
	if err := e.removeHelpers(ctx, id); err != nil {
		return nil, err
	}
	if found == nil {
		if found, err = e.find(ctx, id, id+previousSuffix); err == nil && found != nil {
			err = e.rename(ctx, found.ID, id)
		}
	} else {
		err = c.finish(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := c.removeUnused(ctx); err != nil || found == nil {
		return nil, err
	}
	if found.State.Dead || found.State.Status == container.StateRemoving {
		return nil, e.remove(ctx, found.ID, found.Config.Labels)
	}
	if c.stash().exists() {
		// The killed process may have asked for that already, and the engine would go on with it.
		found.State.Running = false
		return found, e.stop(ctx, found.ID)
	}
	return found, nil
}

// rename is not interrupted, since the engine would go on with it.
func (e *engine) rename(ctx context.Context, id, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return e.explain("renaming the container", e.ContainerRename(ctx, id, name))
}
