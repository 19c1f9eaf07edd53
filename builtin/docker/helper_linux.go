package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stdcopy"
	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/backend"
)

// checkLocal returns an error unless the engine's containers share this process's kernel and files.
func (e *engine) checkLocal(ctx context.Context) error {
	if e.isTCP() {
		return errNoHelper("the engine is reached over TCP, and may be on another machine")
	}
	version, err := e.ServerVersion(ctx)
	if err != nil {
		return e.explain("asking for the engine's version", err)
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return os.NewSyscallError("uname", err)
	}
	switch kernel := unix.ByteSliceToString(system.Release[:]); {
	case strings.Contains(version.Platform.Name, "Docker Desktop"):
		return errNoHelper("Docker Desktop runs containers in a virtual machine")
	case version.Os != runtime.GOOS || version.Arch != runtime.GOARCH:
		return errNoHelper("the engine runs on %s/%s, and hermbox is built for %s/%s",
			version.Os, version.Arch, runtime.GOOS, runtime.GOARCH)
	case version.KernelVersion != kernel:
		return errNoHelper("the engine is on another machine: it runs Linux %s, and this one %s",
			version.KernelVersion, kernel)
	}
	return nil
}

// startHelper returns the socket of a new helper for the sandbox's running container.
func (e *engine) startHelper(ctx context.Context, sandbox backend.Sandbox, role helperRole) (*net.UnixConn, error) {
	if err := e.checkLocal(ctx); err != nil {
		return nil, err
	}
	if err := e.ensureHelperImage(ctx); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(sandbox.Dir, "helper-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) // what is mounted stays
	self, err := findSelf(dir, sandbox.Profile)
	if err != nil {
		return nil, fmt.Errorf("finding this program's files: %w", err)
	}
	listener, err := listenIn(dir)
	if err != nil {
		return nil, err
	}
	defer listener.Close()

	config := container.Config{
		Image: helperImage, User: "0:0", Entrypoint: append(self.argv, string(role)), Env: self.env,
		Labels: map[string]string{sandboxLabel: sandbox.ID}, AttachStdout: true, AttachStderr: true,
	}
	joined := "container:" + sandbox.State
	host := container.HostConfig{
		NetworkMode: container.NetworkMode(joined), PidMode: container.PidMode(joined),
		CapDrop: []string{"ALL"}, CapAdd: role.capabilities(),
		// SELinux would keep a container from the program and from the socket.
		SecurityOpt: []string{noNewPrivileges, "label=disable"},
		Init:        new(false), ReadonlyRootfs: true, AutoRemove: true,
		Mounts: append(self.mounts, readOnlyBind(filepath.Join(dir, helperSocket), helperSocket)),
	}
	// An interrupted request would go on in the engine, and finish after the clean-up.
	uninterrupted, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	made, err := e.ContainerCreate(uninterrupted, &config, &host, nil, nil, helperName(sandbox.ID))
	if err != nil {
		return nil, errNoHelper("the engine made no helper container: %w", fromEngine(err))
	}
	conn, err := e.runHelper(ctx, made.ID, listener)
	if err != nil {
		_ = e.removeContainer(uninterrupted, made.ID, false) // failing that, it goes with the sandbox
	}
	return conn, err
}

func readOnlyBind(source, target string) mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: true}
}

// listenIn makes a socket in a private directory. Anyone who is shown it may connect, since an engine
// may map a container's root to another user.
func listenIn(dir string) (*net.UnixListener, error) {
	opened, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	short := fmt.Sprintf("/proc/self/fd/%d%s", opened.Fd(), helperSocket) // a socket's path has 108 bytes at most
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: short})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(short, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// runHelper starts a helper, and waits until it has connected or ended.
func (e *engine) runHelper(ctx context.Context, id string, listener *net.UnixListener) (*net.UnixConn, error) {
	output, err := e.ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, e.explain("attaching to the helper container", err)
	}
	defer output.Close()
	defer context.AfterFunc(ctx, output.Close)()
	if err := e.ContainerStart(ctx, id, container.StartOptions{}); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, errNoHelper("the helper container did not start: %w", fromEngine(err))
	}
	said := tail.New(maxMessage)
	go func() {
		_, _ = stdcopy.StdCopy(io.Discard, said, output.Reader) // however it ends, nothing more will connect
		listener.Close()
	}()
	conn, err := listener.AcceptUnix()
	switch {
	case ctx.Err() != nil && err != nil:
		return nil, ctx.Err()
	case errors.Is(err, net.ErrClosed):
		return nil, errNoHelper("the helper container ended: %s", said.LastLine())
	}
	return conn, err
}
