package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"

	"github.com/hermbox/hermbox/abi"
)

// A helper is a second container that makes sockets in a sandbox's network namespace, and hands them
// to this machine over a Unix socket. It runs this program, from an empty image: nothing that a
// command could have written. It joins the sandbox's pid namespace too, so the kernel ends it with
// the sandbox's container. It also ends when its socket closes.
const (
	helperImage = "localhost/hermbox-helper:empty"
	helperInfix = "-helper-"

	// Paths in a helper.
	helperProgram = "/hermbox-helper"
	helperSocket  = "/socket"
)

// A helperRole is what a helper is started for.
type helperRole string

const (
	gatewayHelper helperRole = "gateway"
	forwardHelper helperRole = "forward"
)

// capabilities has at least one that commands lack, which keeps them from tracing the helper.
func (r helperRole) capabilities() []string {
	if r == gatewayHelper {
		return []string{"SYS_ADMIN", "NET_ADMIN", "NET_RAW", "NET_BIND_SERVICE"}
	}
	return []string{"NET_BROADCAST"} // it allows nothing
}

func helperName(sandboxID string) string {
	return sandboxID + helperInfix + strings.ToLower(rand.Text()[:8])
}

// running returns the sandbox's container, resumed if it was paused.
func (e *engine) running(ctx context.Context, sandboxID, id string) (*container.InspectResponse, error) {
	if id == "" {
		return nil, errGone()
	}
	found, err := e.find(ctx, sandboxID, id)
	switch {
	case err != nil:
		return nil, err
	case found == nil || !found.State.Running:
		return nil, errGone()
	case found.State.Paused:
		return found, e.resume(ctx, id)
	}
	return found, nil
}

// ensureHelperImage gives the engine an image with nothing in it.
func (e *engine) ensureHelperImage(ctx context.Context) error {
	if _, err := e.ImageInspect(ctx, helperImage); !cerrdefs.IsNotFound(err) {
		return e.explain("looking for the helper's image", err)
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	// Writing to memory fails only on a bad header, which Close reports.
	_ = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "etc/", Mode: 0o755})
	if err := archive.Close(); err != nil {
		return err
	}
	source := image.ImportSource{Source: &layer, SourceName: "-"}
	messages, err := e.ImageImport(ctx, source, helperImage, image.ImportOptions{})
	if err == nil {
		defer messages.Close()
		err = followPull(messages, func(string) {})
	}
	return e.explain("making the helper's image", err)
}

// removeHelpers comes before any removal of a sandbox's container, which Podman would refuse.
func (e *engine) removeHelpers(ctx context.Context, sandboxID string) error {
	all, err := e.containersOf(ctx, sandboxID)
	if err != nil {
		return err
	}
	for _, c := range all {
		if !strings.HasPrefix(nameOf(c), sandboxID+helperInfix) {
			continue
		}
		if err := e.removeContainer(ctx, c.ID, false); err != nil {
			return err
		}
	}
	return nil
}

// errNoHelper says why an engine cannot run a helper.
func errNoHelper(format string, args ...any) *abi.Error {
	return abi.Errorf(abi.Unsupported, format, args...)
}
