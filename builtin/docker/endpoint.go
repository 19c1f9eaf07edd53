package docker

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/client"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/dockerconfig"
)

// An endpoint says how to reach an engine.
type endpoint struct {
	address string
	// certificates is a directory that may hold ca.pem, cert.pem and key.pem. Empty means no TLS.
	certificates string
	unverified   bool
}

// findEndpoint chooses an engine as the docker command does, and then tries the places
// of rootless Docker, Docker Desktop and Podman. It dials nothing.
func findEndpoint(getenv func(string) string, inUse func(address string) bool) (endpoint, error) {
	if address := strings.TrimSpace(getenv("DOCKER_HOST")); address != "" {
		at := endpoint{address: address}
		if getenv("DOCKER_TLS_VERIFY")+getenv("DOCKER_TLS") != "" && at.isTCP() {
			at.certificates = cmp.Or(getenv("DOCKER_CERT_PATH"), dockerconfig.Dir(getenv))
		}
		return at, nil
	}
	name := getenv("DOCKER_CONTEXT")
	if name == "" {
		config, err := dockerconfig.Read(getenv)
		if err != nil {
			return endpoint{}, err
		}
		name = config.CurrentContext
	}
	if name != "" && name != "default" {
		return contextEndpoint(dockerconfig.Dir(getenv), name)
	}
	return endpoint{address: chooseSocket(usualSockets(getenv), inUse)}, nil
}

// chooseSocket stays with an engine that has the profile's sandboxes, even while it is
// stopped and its socket is gone.
func chooseSocket(sockets []string, inUse func(address string) bool) string {
	var present string
	for _, socket := range sockets {
		if !filepath.IsAbs(socket) {
			continue
		}
		address := "unix://" + socket
		if inUse(address) {
			return address
		}
		if _, err := os.Stat(socket); err == nil {
			present = cmp.Or(present, address)
		}
	}
	return cmp.Or(present, client.DefaultDockerHost)
}

func (at endpoint) isTCP() bool { return strings.HasPrefix(at.address, "tcp://") }

func usualSockets(getenv func(string) string) []string {
	return []string{
		"/var/run/docker.sock",
		filepath.Join(getenv("XDG_RUNTIME_DIR"), "docker.sock"),
		filepath.Join(getenv("HOME"), ".docker", "run", "docker.sock"),
		filepath.Join(getenv("XDG_RUNTIME_DIR"), "podman", "podman.sock"),
		"/run/podman/podman.sock",
	}
}

func contextEndpoint(dir, name string) (endpoint, error) {
	var meta struct {
		Endpoints map[string]struct {
			Host          string
			SkipTLSVerify bool
		}
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	if err := dockerconfig.ReadJSON(filepath.Join(dir, "contexts", "meta", id, "meta.json"), &meta); err != nil {
		return endpoint{}, err
	}
	found := meta.Endpoints["docker"]
	if found.Host == "" {
		return endpoint{}, abi.Errorf(abi.NotConfigured, "there is no Docker context %q in %s", name, dir).
			WithHint("choose one with `docker context use`, or set DOCKER_HOST")
	}
	at := endpoint{address: found.Host, unverified: found.SkipTLSVerify}
	certificates := filepath.Join(dir, "contexts", "tls", id, "docker")
	if _, err := os.Stat(certificates); at.isTCP() && (at.unverified || !errors.Is(err, fs.ErrNotExist)) {
		at.certificates = certificates
	}
	return at, nil
}
