package testhost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
)

// The images that an [Engine] has.
const (
	// Image has this machine's bash and common tools, a user "tester" with id 1000, and
	// /bin/setuid-id, a copy of id that is setuid root.
	Image = "hermbox-test:latest"
	// ImageWithoutBash has sh and nothing else.
	ImageWithoutBash = "hermbox-test:no-bash"
)

// An Engine is a Docker engine, or Podman, whose network is cut off from this machine's.
type Engine struct {
	// Socket is the path of its socket, and Client a client of that.
	Socket string
	Client *client.Client

	peer     *peer
	layer    []byte // of Image
	registry func() (string, error)
}

var engine = sync.OnceValues(startEngine)

// Docker returns the test binary's engine.
func Docker(t testing.TB) *Engine { return docker(t, engine) }

// OwnDocker starts an engine that no other test uses, so that it can be stopped at any time.
func OwnDocker(t testing.TB) *Engine { return docker(t, startEngine) }

func docker(t testing.TB, start func() (*Engine, error)) *Engine {
	t.Helper()
	need(t, "dockerd", "containerd", "runc", "ip", "ldd")
	e, err := start()
	if err != nil {
		t.Fatalf("starting dockerd: %v", err)
	}
	return e
}

// Env returns the variable that leads to the engine, as NAME=value.
func (e *Engine) Env() string { return "DOCKER_HOST=unix://" + e.Socket }

// Admit lets a group use the engine, as the docker group may.
func (e *Engine) Admit(t testing.TB, group int) {
	t.Helper()
	if err := errors.Join(os.Chown(e.Socket, -1, group), os.Chmod(e.Socket, 0o660)); err != nil {
		t.Fatal(err)
	}
}

// Config returns a profile's config.yaml for the engine. Further keys of terminal may be
// appended, each indented by two spaces.
func (e *Engine) Config() string {
	return "terminal:\n  backend: docker\n  docker_image: " + Image + "\n  container_disk: 0\n"
}

// Stop stops the engine, and with it every container, until restart is called or the test
// ends. No other test that uses the engine may be running.
func (e *Engine) Stop(t testing.TB) (restart func()) {
	t.Helper()
	fmt.Fprintln(e.peer.control, "stop")
	if err := e.peer.await(func() error { _, err := os.Stat(e.peer.dir + "/stopped"); return err }); err != nil {
		t.Fatal(err)
	}
	restart = sync.OnceFunc(func() {
		fmt.Fprintln(e.peer.control, "start")
		if err := e.peer.await(e.ping); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(restart)
	return restart
}

func (e *Engine) ping() error {
	_, err := e.Client.Ping(context.Background())
	return err
}

func startEngine() (*Engine, error) {
	p, err := newPeer()
	if err != nil {
		return nil, err
	}
	e := &Engine{Socket: p.dir + "/docker.sock", peer: p}
	e.registry = sync.OnceValues(e.startRegistry)
	config := "{}"
	version, _ := exec.Command(find("dockerd"), "--version").Output()
	if bytes.Contains(version, []byte("version 20.")) {
		config = fmt.Sprintf(`{"deprecated-key-path": %q}`, p.dir+"/key.json") // or it writes to /etc/docker
	}
	if err := os.WriteFile(p.dir+"/daemon.json", []byte(config), 0o600); err != nil {
		return nil, err
	}
	if err := p.start("--net", "ip link set lo up", "dockerd", "--config-file", p.dir+"/daemon.json",
		"--data-root", p.dir+"/data", "--exec-root", p.dir+"/exec", "--pidfile", p.dir+"/pid",
		"--host", "unix://"+e.Socket,
		"--iptables=false", "--ip-masq=false", "--shutdown-timeout", "2"); err != nil {
		return nil, err
	}
	return e, e.connect()
}

// connect waits for the engine, and gives it the images.
func (e *Engine) connect() (err error) {
	e.Client, err = client.NewClientWithOpts(client.WithHost("unix://"+e.Socket), client.WithAPIVersionNegotiation())
	if err != nil {
		return err
	}
	if e.layer, err = RootFilesystem(ImagePrograms()...); err != nil {
		return err
	}
	bare, err := RootFilesystem("sh")
	if err != nil {
		return err
	}
	if err := e.peer.await(e.ping); err != nil {
		return err
	}
	if err := e.load(Image, e.layer); err != nil {
		return err
	}
	return e.load(ImageWithoutBash, bare)
}

// AddImage gives the engine an image with those programs, and with a Dockerfile's instructions applied.
func (e *Engine) AddImage(t testing.TB, name string, programs []string, instructions ...string) {
	t.Helper()
	layer, err := RootFilesystem(programs...)
	if err == nil {
		err = e.load(name, layer, instructions...)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (e *Engine) load(name string, layer []byte, instructions ...string) error {
	ctx := context.Background()
	messages, err := e.Client.ImageImport(ctx, image.ImportSource{Source: bytes.NewReader(layer), SourceName: "-"},
		name, image.ImportOptions{Changes: instructions})
	if err != nil {
		return err
	}
	defer messages.Close()
	said, _ := io.ReadAll(messages) // what counts is whether the image is there
	if _, err := e.Client.ImageInspect(ctx, name); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}
