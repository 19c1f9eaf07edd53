package docker

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/hermbox/hermbox/abi"
)

// patience bounds work that a healthy engine does in moments.
const patience = 2 * time.Minute

// An engine is a client of one endpoint.
type engine struct {
	*client.Client
	endpoint

	// resumed has the containers that were found paused, until a command has said so.
	resumed sync.Map

	mu      sync.Mutex
	watches map[string]*memoryWatch // by container
}

func newEngine(at endpoint) (*engine, error) {
	if scheme, _, _ := strings.Cut(at.address, "://"); scheme != "unix" && scheme != "tcp" && scheme != "npipe" {
		return nil, abi.Errorf(abi.Unsupported, "the engine's address %q starts with neither unix:// nor tcp://", at.address).
			WithHint("correct DOCKER_HOST; for an engine behind ssh, forward its socket with `ssh -L`")
	}
	transport := &http.Transport{IdleConnTimeout: 30 * time.Second}
	var err error
	if at.certificates != "" {
		present := func(name string) string {
			path := filepath.Join(at.certificates, name)
			if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
				return ""
			}
			return path
		}
		transport.TLSClientConfig, err = tlsconfig.Client(tlsconfig.Options{
			CAFile: present("ca.pem"), CertFile: present("cert.pem"), KeyFile: present("key.pem"),
			ExclusiveRootPools: true, InsecureSkipVerify: at.unverified,
		})
		if err != nil {
			return nil, abi.Errorf(abi.NotConfigured, "reading the certificates in %s: %v", at.certificates, err).WithHint("check DOCKER_CERT_PATH")
		}
	}
	api, err := client.NewClientWithOpts(
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithHost(at.address),
		client.WithAPIVersionNegotiation(),
	)
	if err != nil {
		return nil, abi.Errorf(abi.NotConfigured, "the engine's address %q: %v", at.address, err).WithHint("correct DOCKER_HOST")
	}
	transport.Proxy = nil // it comes from the process's environment, and commands' streams would bypass it
	return &engine{Client: api, endpoint: at, watches: map[string]*memoryWatch{}}, nil
}

// explain gives one of the client's errors its kind and hint.
func (e *engine) explain(doing string, err error) error {
	switch {
	case err == nil || errors.Is(err, context.Canceled) || errors.As(err, new(*abi.Error)):
		return err
	case errors.Is(err, fs.ErrPermission):
		return abi.Errorf(abi.Denied, "this user may not use the Docker engine at %s", e.address).
			WithHint("join the docker group, or run rootless Docker or Podman")
	case client.IsErrConnectionFailed(err) || errors.Is(err, context.DeadlineExceeded):
		return abi.Errorf(abi.Unreachable, "the Docker engine at %s does not answer: %s", e.address, reason(err)).
			WithHint("start Docker, or point DOCKER_HOST at a running engine")
	case cerrdefs.IsInvalidArgument(err):
		return abi.Errorf(abi.NotConfigured, "%s: %s", doing, reason(err)).WithHint("check the terminal.docker_* and terminal.container_* settings")
	}
	return abi.Errorf(abi.Internal, "%s: %s", doing, reason(err)).WithHint("check the terminal.docker_* settings and the engine's log")
}

// reason returns an error's text without the client's standing phrases.
func reason(err error) string {
	text := strings.TrimPrefix(err.Error(), "Error response from daemon: ")
	if strings.HasPrefix(text, "Cannot connect to the Docker daemon") {
		return "nothing is listening there"
	}
	return text
}
