package docker

import (
	"context"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/hermbox/hermbox/runtime/backend"
)

// Cleanup goes by name and label, so it also finds what an unfinished Create left.
func (d *docker) Cleanup(ctx context.Context, sandbox backend.Sandbox) error {
	e, err := d.engine(sandbox)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := e.removeHelpers(ctx, sandbox.ID); err != nil {
		return err
	}
	containers, err := e.containersOf(ctx, sandbox.ID)
	if err != nil {
		return err
	}
	transient := !setting[bool](sandbox, "persist_across_processes")
	for _, c := range containers {
		if !sandbox.Persistent || transient && isTransient(c.Labels) && nameOf(c) == sandbox.ID {
			err = e.remove(ctx, c.ID, c.Labels)
		} else {
			err = e.stop(ctx, c.ID)
		}
		if err != nil {
			return err
		}
	}
	if sandbox.Persistent {
		return nil
	}
	volumes, err := e.volumesOf(ctx, sandbox.ID)
	if err != nil {
		return err
	}
	for _, name := range volumes {
		if err := ignoreNotFound(e.VolumeRemove(ctx, name, false)); err != nil {
			return e.explain("removing the sandbox's volumes", err)
		}
	}
	return e.removeCopies(ctx, sandbox.ID)
}

func isTransient(labels map[string]string) bool { return labels[transientLabel] == "true" }

// transienceNotices are for a container that the settings would have removed, but that has older files.
func (s *spec) transienceNotices(c *container.InspectResponse) []string {
	if !s.plan.Transient || isTransient(c.Config.Labels) {
		return nil
	}
	return []string{"terminal.docker_persist_across_processes is not applied to this container, which has files from " +
		"before it was false; to give those up, run `docker rm --force " + c.Config.Labels[sandboxLabel] + "`"}
}

// Has looks for volumes too, which outlast a container.
func (d *docker) Has(ctx context.Context, sandbox backend.Sandbox) (bool, error) {
	e, err := d.engine(sandbox)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if containers, err := e.containersOf(ctx, sandbox.ID); err != nil || len(containers) > 0 {
		return err == nil, err
	}
	volumes, err := e.volumesOf(ctx, sandbox.ID)
	return len(volumes) > 0, err
}

func labelled(label, value string) filters.Args {
	return filters.NewArgs(filters.Arg("label", label+"="+value))
}

func nameOf(c container.Summary) string {
	for _, name := range c.Names {
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") { // the others are links' names
			return name
		}
	}
	return ""
}

// belongsToSandbox goes by the name too, since a user's copy of a container has its labels.
func belongsToSandbox(c container.Summary) bool {
	id := c.Labels[sandboxLabel]
	return id != "" && strings.HasPrefix(nameOf(c), id)
}

func (e *engine) containersOf(ctx context.Context, sandboxID string) ([]container.Summary, error) {
	listed, err := e.ContainerList(ctx, container.ListOptions{All: true, Filters: labelled(sandboxLabel, sandboxID)})
	listed = slices.DeleteFunc(listed, func(c container.Summary) bool { return !belongsToSandbox(c) })
	return listed, e.explain("looking for the container", err)
}

// volumesOf accepts a volume with no label, as the first release's are on Podman.
func (e *engine) volumesOf(ctx context.Context, sandboxID string) (names []string, _ error) {
	for _, dir := range []string{homeDir, workspaceDir} {
		found, err := e.VolumeInspect(ctx, volumeName(sandboxID, dir))
		if ignoreNotFound(err) != nil {
			return nil, e.explain("looking for the sandbox's volumes", err)
		}
		if owner := found.Labels[sandboxLabel]; err == nil && (owner == sandboxID || owner == "") {
			names = append(names, found.Name)
		}
	}
	return names, nil
}

// removeCopies removes the images that carried a sandbox's files, each before the one that it is based on.
func (e *engine) removeCopies(ctx context.Context, sandboxID string) error {
	listed, err := e.ImageList(ctx, image.ListOptions{Filters: labelled(sandboxLabel, sandboxID)})
	if err != nil {
		return e.explain("looking for the sandbox's images", err)
	}
	var tags []string
	for _, found := range listed {
		for _, tag := range found.RepoTags {
			if strings.HasPrefix(tag, copyRepository(sandboxID)+":") {
				tags = append(tags, tag)
			}
		}
	}
	slices.Sort(tags)
	for _, tag := range slices.Backward(slices.Compact(tags)) {
		// A conflict says that the user has made something of it.
		_, err := e.ImageRemove(ctx, tag, image.RemoveOptions{})
		if ignoreNotFound(err) != nil && !cerrdefs.IsConflict(err) {
			return e.explain("removing the sandbox's images", err)
		}
	}
	return nil
}

func (e *engine) stop(ctx context.Context, id string) error {
	if e.isPaused(ctx, id) {
		_ = e.ContainerUnpause(ctx, id) // Podman stops no paused container, and says so next
	}
	err := e.ContainerStop(ctx, id, container.StopOptions{Timeout: new(2)})
	return e.explain("stopping the container", ignoreNotFound(err))
}

// remove destroys a container with its anonymous volumes. Named ones stay.
func (e *engine) remove(ctx context.Context, id string, labels map[string]string) error {
	// The engine would also remove borrowed volumes, once the container that lent them has gone.
	if err := e.removeContainer(ctx, id, labels[borrowsLabel] != "true"); err != nil {
		return err
	}
	for name := range strings.FieldsSeq(labels[inheritedLabel]) {
		if err := ignoreNotFound(e.VolumeRemove(ctx, name, false)); err != nil && !cerrdefs.IsConflict(err) {
			return e.explain("removing the container's volumes", err)
		}
	}
	return nil
}

func (e *engine) removeContainer(ctx context.Context, id string, withVolumes bool) error {
	for {
		err := e.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: withVolumes})
		if !cerrdefs.IsConflict(err) { // which says that somebody else is removing it
			return e.explain("removing the container", ignoreNotFound(err))
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func ignoreNotFound(err error) error {
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}
