package docker

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/backend"
)

// OpenLoopback uses a helper where one can run, and otherwise a shell for each connection.
func (d *docker) OpenLoopback(ctx context.Context, sandbox backend.Sandbox) (backend.Loopback, error) {
	e, err := d.engine(sandbox)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := e.running(ctx, sandbox.ID, sandbox.State)
	if err != nil {
		return nil, err
	}
	var opened backend.Loopback
	switch host := found.HostConfig; {
	case host.NetworkMode.IsHost() && e.checkLocal(ctx) == nil:
		return nil, backend.ErrSharedLoopback
	case isShared(host.PidMode):
		err = errNoHelper("the container has no pid namespace of its own")
	case !sharesKernel(host.Runtime):
		err = errNoHelper("the runtime %s may have a network stack of its own", host.Runtime)
	default:
		opened, err = e.openHelperLoopback(ctx, sandbox)
	}
	if err == nil || abi.AsError(err).Kind != abi.Unsupported {
		return opened, err
	}
	sandbox.Host.Progress(fmt.Sprintf("%v; so each connection takes a shell in the container, "+
		"and ends %d seconds after its client has stopped sending for good", err, halfCloseSeconds))
	return shellLoopback{e, found.ID}, nil
}

// sharesKernel reports whether an OCI runtime is known to leave the network to the host's kernel.
// Podman says "oci" of any.
func sharesKernel(runtime string) bool {
	return runtime == "" || runtime == "runc" || runtime == "crun" || runtime == "nvidia" || runtime == "oci"
}

// halfCloseSeconds is how long a server may go on answering after its client's end, which bash
// cannot pass on.
const halfCloseSeconds = 10

// relayScript takes an address, a port and halfCloseSeconds. It prints one byte once it has connected.
const relayScript = `exec 3<>"/dev/tcp/$1/$2" || exit
printf +
cat <&3 &
{ cat >&3; exec sleep "$3"; } <&0 >/dev/null 2>&1 &
wait -n
kill $(jobs -p)`

// A shellLoopback runs [relayScript] for each connection.
type shellLoopback struct {
	engine *engine
	id     string
}

func (l shellLoopback) Dial(ctx context.Context, to netip.AddrPort) (backend.Stream, error) {
	arguments := []string{to.Addr().String(), fmt.Sprint(to.Port()), fmt.Sprint(halfCloseSeconds)}
	process := container.ExecOptions{
		Cmd: append([]string{"bash", "-p", "-c", relayScript, "bash"}, arguments...), Env: []string{"LC_ALL=C"},
	}
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	said := tail.New(maxMessage)
	go func() {
		_, err := l.engine.run(running, l.id, process, stdin, stdout, said)
		stdin.Close()
		stdout.CloseWithError(err)
	}()
	stream := shellStream{output, input, cancel}
	_, err := output.Read(make([]byte, 1))
	if err == nil {
		return stream, nil
	}
	stream.Close()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != io.EOF: //nolint:errorlint // only the pipe's own end says that the shell ran
		return nil, err
	case strings.Contains(said.String(), "Connection refused"):
		return nil, backend.ErrNothingListens
	}
	return nil, abi.Errorf(abi.Unsupported, "bash made no connection in the container: %s", said.LastLine()).
		WithHint("use an image whose bash has /dev/tcp")
}

func (shellLoopback) Close() error { return nil }

type shellStream struct {
	output *io.PipeReader
	input  *io.PipeWriter
	cancel context.CancelFunc
}

func (s shellStream) Read(p []byte) (int, error)  { return s.output.Read(p) }
func (s shellStream) Write(p []byte) (int, error) { return s.input.Write(p) }
func (s shellStream) CloseWrite() error           { return s.input.Close() }

func (s shellStream) Close() error {
	s.cancel()
	s.input.Close()
	return s.output.Close()
}
