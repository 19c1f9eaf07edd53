package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/abi"
)

// prepare checks that a started container can run bash, and gives its user a home and
// a workspace.
func (e *engine) prepare(ctx context.Context, id string, s *spec) error {
	var said lastBytes
	// With -p bash reads no start-up file, whatever the image's variables say.
	whoami := container.ExecOptions{Cmd: []string{"bash", "-p", "-c", `echo "$UID:${GROUPS[0]}"`}}
	status, err := e.run(ctx, id, whoami, strings.NewReader(""), &said, &said)
	owner := tar.Header{Typeflag: tar.TypeDir, Name: "/", Mode: 0o755, ModTime: time.Now()}
	if err == nil {
		if _, scanErr := fmt.Sscanf(said.line(), "%d:%d", &owner.Uid, &owner.Gid); status != 0 || scanErr != nil {
			err = abi.Errorf(abi.Unsupported, "bash ended in the container with status %d: %s", status, said.line()).
				WithHint("choose another terminal.docker_image")
		}
	}
	if err != nil {
		return e.explainFalseStart(ctx, id, s, err)
	}
	if owner.Uid == 0 {
		return nil
	}
	// No process in this container may change an owner, but the engine does so when it unpacks.
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	err = cmp.Or(writer.WriteHeader(&owner), writer.Close())
	for _, dir := range s.own {
		if err == nil {
			err = e.CopyToContainer(ctx, id, dir, bytes.NewReader(archive.Bytes()), container.CopyToContainerOptions{})
		}
	}
	return e.explain("giving the container's user a home", err)
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (b *lastBytes) Write(p []byte) (int, error) {
	*b = append(*b, p...)
	*b = (*b)[max(0, len(*b)-1000):]
	return len(p), nil
}

func (b *lastBytes) line() string {
	text := bytes.TrimSpace(*b)
	return string(text[bytes.LastIndexByte(text, '\n')+1:])
}

// explainFalseStart improves on err if the container's own process has ended.
func (e *engine) explainFalseStart(ctx context.Context, id string, s *spec, err error) error {
	switch status, exited := e.awaitExit(ctx, id, 5*time.Second); {
	case !exited:
		return err
	case status == 127:
		return s.errNoBash()
	default:
		return abi.Errorf(abi.Unsupported, "the container stopped as soon as it started, with status %d", status).
			WithHint("check that %s is built for this machine; Docker from a snap needs terminal.docker_snap_compat", s.Config.Image)
	}
}

func (s *spec) errNoBash() error {
	return abi.Errorf(abi.Unsupported, "the image %s has no bash", s.Config.Image).
		WithHint("set terminal.docker_image to one that has, or add it to the image; in Alpine, with `apk add bash`")
}
