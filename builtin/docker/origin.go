package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
)

// maxLayers is safely below the 125 that engines allow. Each copy of a container adds one.
const maxLayers = 100

// An origin is the image that a container is made from: the configured one, or a copy of an earlier container.
type origin struct {
	// image is a name, and imageID is set for the configured one.
	image, imageID string
	// user is the one that the configured image names.
	user string
	// source is the container that was copied, and volumes are its anonymous ones, by their paths.
	source  *container.InspectResponse
	volumes map[string]string
}

// configuredImage pulls it if need be.
func (c *creation) configuredImage(ctx context.Context) (origin, error) {
	present, err := c.engine.ensureImage(ctx, c.sandbox.Host, c.spec)
	from := origin{image: c.spec.config.Image, imageID: present.ID}
	if present.Config != nil {
		from.user = present.Config.User
	}
	return from, err
}

func (s *spec) imageName() string { return strings.TrimSpace(s.config.Image + " " + s.platformName) }

func imageOf(c *container.InspectResponse) string {
	return cmp.Or(c.Config.Labels[imageLabel], c.Config.Image)
}

// hasImage reports whether a container's files began as the configured image.
func (s *spec) hasImage(c *container.InspectResponse, configured origin) bool {
	bare := func(id string) string { return strings.TrimPrefix(id, "sha256:") }
	return imageOf(c) == s.imageName() || bare(c.Image) == bare(configured.imageID)
}

// copyRepository is on localhost so that no engine would look for it in a public registry.
func copyRepository(sandboxID string) string { return "localhost/" + sandboxID }

// copyOf makes an image of a stopped container.
func (c *creation) copyOf(ctx context.Context, source *container.InspectResponse) (origin, error) {
	e := c.engine
	from := origin{image: fmt.Sprint(copyRepository(c.sandbox.ID), ":", time.Now().UnixNano()), source: source}
	base, err := e.ImageInspect(ctx, source.Image)
	if err != nil {
		return from, e.explain("looking at the old container's image", err)
	}
	user, labelled := source.Config.Labels[userLabel]
	if !labelled && base.Config != nil {
		user = base.Config.User
	}
	from.user, from.volumes = user, anonymousVolumes(source, base)
	if len(base.RootFS.Layers) < maxLayers {
		_, err = e.ContainerCommit(ctx, source.ID, container.CommitOptions{Reference: from.image})
	} else {
		err = c.flatten(ctx, source.ID, from.image, base)
	}
	return from, e.explain("copying the old container's files", err)
}

// flatten makes an image with one layer.
func (c *creation) flatten(ctx context.Context, id, name string, base image.InspectResponse) error {
	files, err := c.engine.ContainerExport(ctx, id)
	if err != nil {
		return err
	}
	defer files.Close()
	messages, err := c.engine.ImageImport(ctx, image.ImportSource{Source: files, SourceName: "-"}, name,
		image.ImportOptions{
			Changes:  []string{"LABEL " + sandboxLabel + "=" + c.sandbox.ID},
			Platform: base.Os + "/" + base.Architecture,
		})
	if err != nil {
		return err
	}
	defer messages.Close()
	return followPull(messages, func(string) {})
}

// apply has the spec start from the origin. A copy remembers its container's settings and labels,
// so those that matter are all set.
func (o origin) apply(s *spec) {
	labels := s.config.Labels
	s.config.Image = o.image
	labels[userLabel], labels[sourceLabel] = o.user, ""
	hasLastingFiles := o.source != nil && !isTransient(o.source.Config.Labels)
	labels[transientLabel] = strconv.FormatBool(s.plan.Transient && !hasLastingFiles)
	s.inheritVolumes(o.volumes)
	if o.source == nil {
		return
	}
	labels[sourceLabel] = o.source.ID
	for name := range strings.FieldsSeq(o.source.Config.Labels[flagLabelsLabel]) {
		if _, given := labels[name]; !given {
			labels[name] = "" // the nearest that a copy can come to having none
		}
	}
	s.config.User = cmp.Or(s.config.User, o.user, "0")
	// These are the image's variables, which a flattened copy lacks, and some that Podman sets anew.
	imageEnv := slices.DeleteFunc(slices.Clone(o.source.Config.Env), func(entry string) bool {
		return strings.HasPrefix(entry, "HOME=") || strings.HasPrefix(entry, "HOSTNAME=")
	})
	s.config.Env = append(imageEnv, s.config.Env...)
}
