package docker

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
	"github.com/hermbox/hermbox/internal/statefile"
)

// requestTimeout bounds work that a healthy engine does in moments.
const requestTimeout = 2 * time.Minute

// An engine is a client of one endpoint.
type engine struct {
	*client.Client
	endpoint
	certificateFiles []statefile.Stamp // as they were when they were read

	// resumed has the containers that were found paused, until a command has said so.
	resumed sync.Map

	mu      sync.Mutex
	watches map[string]*memoryWatch // by container
}

func newEngine(at endpoint) (*engine, error) {
	if scheme, _, _ := strings.Cut(at.address, "://"); scheme != "unix" && scheme != "tcp" && scheme != "npipe" {
		return nil, abi.Errorf(abi.Unsupported, "the engine's address %q starts with neither unix:// nor tcp://",
			at.address).
			WithHint("correct DOCKER_HOST; for an engine behind ssh, forward its socket with `ssh -L`")
	}
	transport := &http.Transport{IdleConnTimeout: 30 * time.Second}
	var err error
	var stamps []statefile.Stamp
	if at.certificates != "" {
		present := func(name string) string {
			path := filepath.Join(at.certificates, name)
			stamps = append(stamps, statefile.StampOf(path))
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
			return nil, abi.Errorf(abi.NotConfigured, "reading the certificates in %s: %w",
				at.certificates, backenderr.Cause(err)).
				WithHint("check DOCKER_CERT_PATH")
		}
	}
	api, err := client.NewClientWithOpts(
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithHost(at.address),
		client.WithAPIVersionNegotiation(),
	)
	if err != nil {
		return nil, abi.Errorf(abi.NotConfigured, "the engine's address %q: %w", at.address, err).
			WithHint("correct DOCKER_HOST")
	}
	transport.Proxy = nil // it comes from the process's environment, and commands' streams would bypass it
	return &engine{Client: api, endpoint: at, certificateFiles: stamps, watches: map[string]*memoryWatch{}}, nil
}
