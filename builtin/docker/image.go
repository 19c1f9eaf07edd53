package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"
	"github.com/docker/go-units"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
	"github.com/hermbox/hermbox/internal/dockerconfig"
	"github.com/hermbox/hermbox/runtime/backend"
)

// ensureImage pulls the image unless the engine has it.
func (e *engine) ensureImage(ctx context.Context, host backend.Host, s *spec) (image.InspectResponse, error) {
	present, err := e.ImageInspect(ctx, s.config.Image)
	wanted := s.platform
	missing := cerrdefs.IsNotFound(err) || err == nil && wanted != nil && wanted.Architecture != present.Architecture
	if missing && s.pull == "never" {
		return present, abi.Errorf(abi.NotConfigured, "the engine lacks the image %s, and --pull is never",
			s.imageName()).
			WithHint("pull or load it yourself, or change terminal.docker_extra_args")
	}
	if missing || s.pull == "always" {
		if err := e.pull(ctx, host, s); err != nil {
			return present, err
		}
		present, err = e.ImageInspect(ctx, s.config.Image)
	}
	return present, e.explain("looking for the image", err)
}

func (e *engine) pull(ctx context.Context, host backend.Host, s *spec) error {
	name := s.config.Image
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return abi.Errorf(abi.NotConfigured, "the engine has no image with the id %s", name).
			WithHint("correct terminal.docker_image")
	}
	server := reference.Domain(named)
	// A public image needs no credentials, so a failure to get them matters only if the pull fails.
	credentials, credentialsErr := dockerconfig.Credentials(ctx, host, server, s.plan.Mounts)
	auth, _ := registry.EncodeAuthConfig(credentials) // plain data always encodes

	host.Progress("pulling " + name)
	stream, err := e.ImagePull(ctx, name, image.PullOptions{RegistryAuth: auth, Platform: s.platformName})
	if err == nil {
		defer stream.Close()
		err = followPull(stream, func(progress string) { host.Progress("pulling " + name + ": " + progress) })
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil || client.IsErrConnectionFailed(err):
		return e.explain("pulling "+name, err)
	case credentialsErr != nil:
		return abi.Errorf(abi.NotConfigured, "pulling %s: %w; %w",
			name, fromEngine(err), backenderr.Cause(credentialsErr)).
			WithHint("run `docker login %s`", server)
	}
	err = fromEngine(err)
	return abi.Errorf(pullErrorKind(err), "pulling %s: %w", name, err).
		WithHint("check terminal.docker_image; a private image needs `docker login %s`", server)
}

// followPull reads a pull's messages to their end, and sums them up every few seconds.
func followPull(stream io.Reader, report func(string)) error {
	const interval = 3 * time.Second
	fetched := map[string]int64{} // bytes, by layer
	done, next := 0, time.Now().Add(interval)
	for messages := json.NewDecoder(stream); ; {
		var m struct {
			ID, Status, Error string
			ErrorDetail       struct{ Message string }
			ProgressDetail    struct{ Current int64 }
		}
		switch err := messages.Decode(&m); {
		case errors.Is(err, io.EOF):
			report("done")
			return nil
		case err != nil:
			return err
		case m.ErrorDetail.Message != "" || m.Error != "":
			return errors.New(cmp.Or(m.ErrorDetail.Message, m.Error))
		case m.Status == "Pulling fs layer" || m.Status == "Downloading":
			fetched[m.ID] = m.ProgressDetail.Current
		case m.Status == "Pull complete":
			done++
		}
		if time.Now().After(next) {
			var total int64
			for _, size := range fetched {
				total += size
			}
			report(fmt.Sprintf("%s, %d of %d layers", units.HumanSize(float64(total)), done, len(fetched)))
			next = time.Now().Add(interval)
		}
	}
}
