package docker

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
)

// anonymousVolumes returns those that the engine made for a container or its predecessors, as for an
// image's VOLUME, by their paths. Podman's account of a container does not tell them from the operator's.
func anonymousVolumes(c *container.InspectResponse, base image.InspectResponse) map[string]string {
	volumes := map[string]string{}
	_ = json.Unmarshal([]byte(c.Config.Labels[coveredLabel]), &volumes) // the first release's have no such label
	named, labelled := c.Config.Labels[volumesLabel]
	for _, m := range c.Mounts {
		if m.Type != mount.TypeVolume || len(m.Name) != 64 || strings.Trim(m.Name, "0123456789abcdef") != "" {
			continue
		}
		declared := false
		if base.Config != nil {
			_, declared = base.Config.Volumes[m.Destination]
		}
		if labelled && !strings.Contains(named, m.Name) || !labelled && declared {
			volumes[m.Destination] = m.Name
		}
	}
	return volumes
}

// inheritVolumes mounts a predecessor's anonymous volumes, and remembers those whose place is taken.
func (s *spec) inheritVolumes(volumes map[string]string) {
	labels := s.config.Labels
	labels[volumesLabel] = strings.Join(s.namedVolumes(), " ")
	labels[inheritedLabel] = strings.Join(slices.Sorted(maps.Values(volumes)), " ")
	covered := map[string]string{}
	for target, name := range volumes {
		if _, wanted := s.config.Volumes[target]; !wanted && slices.Contains(s.targets, target) {
			covered[target] = name
			continue
		}
		delete(s.config.Volumes, target) // or Podman would make a new one
		s.host.Mounts = append(s.host.Mounts, mount.Mount{Type: mount.TypeVolume, Source: name, Target: target})
	}
	text, _ := json.Marshal(covered) // plain data always encodes
	labels[coveredLabel] = string(text)
}

// namedVolumes returns those that the operator mounts.
func (s *spec) namedVolumes() []string {
	names := slices.Clone(s.borrowed)
	for _, bind := range s.host.Binds {
		if source, _, _ := strings.Cut(bind, ":"); isVolumeName(source) {
			names = append(names, source)
		}
	}
	return names
}

// findBorrowed finds what --volumes-from brings, so that it is never taken for the sandbox's own.
func (e *engine) findBorrowed(ctx context.Context, s *spec) error {
	s.config.Labels[borrowsLabel] = strconv.FormatBool(len(s.host.VolumesFrom) > 0)
	for _, from := range s.host.VolumesFrom {
		name, _, _ := strings.Cut(from, ":")
		lender, err := e.ContainerInspect(ctx, name)
		if err != nil {
			return e.explain("looking for the container of --volumes-from", err)
		}
		for _, m := range lender.Mounts {
			s.borrowed, s.targets = append(s.borrowed, m.Name), append(s.targets, m.Destination)
		}
	}
	return nil
}

// noteUnmounted names the sandbox's volumes that its new container does not show.
func (c *creation) noteUnmounted(previous, current *container.InspectResponse) {
	for _, m := range previous.Mounts {
		ours := strings.HasPrefix(m.Name, c.sandbox.ID) || strings.HasPrefix(m.Name, sharedPrefix) ||
			strings.Contains(current.Config.Labels[coveredLabel], m.Name)
		shown := slices.ContainsFunc(current.Mounts, func(now container.MountPoint) bool { return now.Name == m.Name })
		if m.Type == mount.TypeVolume && ours && !shown {
			c.notef("something else is now mounted at %s; what was there stays in the volume %s, "+
				"and comes back with the earlier settings", m.Destination, m.Name)
		}
	}
}
