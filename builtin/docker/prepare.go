package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/tail"
)

// prepare checks that a started container can run bash, and gives its user a home and
// a workspace.
func (e *engine) prepare(ctx context.Context, id string, s *spec) error {
	said := tail.New(maxMessage)
	// With -p bash reads no start-up file, whatever the image's variables say.
	whoami := container.ExecOptions{Cmd: []string{"bash", "-p", "-c", `echo "$UID:${GROUPS[0]}"`}}
	status, err := e.run(ctx, id, whoami, strings.NewReader(""), said, said)
	var uid, gid int
	if err == nil {
		if _, scanErr := fmt.Sscanf(said.LastLine(), "%d:%d", &uid, &gid); status != 0 || scanErr != nil {
			err = abi.Errorf(abi.Unsupported, "bash ended in the container with status %d: %s",
				status, said.LastLine()).
				WithHint("choose another terminal.docker_image")
		}
	}
	if err != nil {
		return e.explainEarlyExit(ctx, id, s, err)
	}
	if uid == 0 || len(s.own) == 0 {
		return nil
	}
	return e.explain("giving the container's user a home", e.chownOwnDirs(ctx, id, s, uid, gid))
}

// chownOwnDirs gives a user the home and the workspace. No process in the container may change an
// owner, but the engine does so when it unpacks. Since 29.7 it skips an archive's own root, so
// they are unpacked in their parent.
func (e *engine) chownOwnDirs(ctx context.Context, id string, s *spec, uid, gid int) error {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, dir := range s.own {
		header := tar.Header{
			Typeflag: tar.TypeDir, Name: dir[1:] + "/", Mode: 0o755, Uid: uid, Gid: gid, ModTime: time.Now(),
		}
		if err := writer.WriteHeader(&header); err != nil {
			return err
		}
	}
	if err := writer.Close(); err != nil {
		return err
	}
	err := e.CopyToContainer(ctx, id, "/", bytes.NewReader(archive.Bytes()), container.CopyToContainerOptions{})
	if err == nil || !s.host.ReadonlyRootfs {
		return err
	}
	helper, err := e.createWritableHelper(ctx, id, s, fmt.Sprintf("%d:%d", uid, gid))
	if err != nil {
		return err
	}
	err = e.CopyToContainer(ctx, helper, "/", &archive, container.CopyToContainerOptions{})
	return errors.Join(err, e.removeContainer(context.WithoutCancel(ctx), helper, true))
}

// createWritableHelper makes a container that shares the home and the workspace of a read-only
// one, since Docker refuses to unpack in a read-only root. It is never started.
func (e *engine) createWritableHelper(ctx context.Context, id string, s *spec, user string) (string, error) {
	found, err := e.ContainerInspect(ctx, id)
	if err != nil {
		return "", err
	}
	sandboxID := found.Config.Labels[sandboxLabel]
	config := container.Config{
		Image: found.Image, User: user, Cmd: []string{"true"}, Labels: map[string]string{sandboxLabel: sandboxID},
	}
	host := container.HostConfig{NetworkMode: "none"}
	for _, m := range found.Mounts {
		if m.Type == mount.TypeVolume && slices.Contains(s.own, m.Destination) {
			host.Binds = append(host.Binds, m.Name+":"+m.Destination+":nocopy")
		}
	}
	made, err := e.ContainerCreate(ctx, &config, &host, nil, nil, nextName(sandboxID))
	return made.ID, err
}

// maxMessage is how much of the end of a helper's output is kept.
const maxMessage = 1000

// explainEarlyExit improves on err if the container's own process has ended.
func (e *engine) explainEarlyExit(ctx context.Context, id string, s *spec, err error) error {
	switch status, exited := e.awaitExit(ctx, id, 5*time.Second); {
	case !exited:
		return err
	case status == 127 || status == 1 && e.lacksBash(ctx, id): // Podman's init ends with 1
		return s.errNoBash()
	default:
		return abi.Errorf(abi.Unsupported, "the container stopped as soon as it started, with status %d", status).
			WithHint("check that %s is built for this machine; Docker from a snap needs terminal.docker_snap_compat",
				s.config.Image)
	}
}

func (e *engine) lacksBash(ctx context.Context, id string) bool {
	for _, dir := range []string{"/bin", "/usr/bin", "/usr/local/bin"} {
		if _, err := e.ContainerStatPath(ctx, id, dir+"/bash"); !cerrdefs.IsNotFound(err) {
			return false
		}
	}
	return true
}

func (s *spec) errNoBash() error {
	return abi.Errorf(abi.Unsupported, "the image %s has no bash", s.config.Image).
		WithHint("set terminal.docker_image to one that has, or add it to the image; in Alpine, with `apk add bash`")
}
