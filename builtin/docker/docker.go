// Package docker is the backend that runs commands in a hardened container, through
// the API of Docker Engine or of anything that speaks it.
//
// A container keeps the capabilities CHOWN, DAC_OVERRIDE and FOWNER, and SETUID and SETGID unless its user is
// chosen. /tmp, /var/tmp and /run are nosuid tmpfs, and the last two are noexec.
//
// The gateway and port forwarding each use a helper container. It runs this program from an empty image, holds no
// secret, and only hands over sockets of the sandbox's network namespace, so no traffic passes through it.
//
// A replacement runs under a name of its own until two renames put it in the old container's place. If hermbox is
// killed before the second, the next command goes back to the old container; after it, that command finishes.
//
// Variables travel with each command, so neither docker inspect nor ps shows them. Of the usual sockets, the first
// at which the profile has a sandbox wins, even if that engine is stopped. Profiles that share volumes still have
// containers of their own, so their limits, processes and secrets stay apart.
//
// While a helper runs, removing its sandbox's container by hand takes `podman rm --force --depend`. Where none can
// run, a forwarded connection costs a docker exec, and ends ten seconds after its client's half-close.
package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	cerrdefs "github.com/containerd/errdefs"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/backend"
)

// New returns the docker backend. It connects to nothing until it is used.
func New() backend.Backend { return &docker{} }

type docker struct {
	mu      sync.Mutex
	engines map[endpoint]*engine
}

func (*docker) Manifest() abi.Manifest {
	return abi.Manifest{
		Name:        "docker",
		Kind:        "backend",
		ABI:         abi.Version,
		Transport:   abi.Duplex,
		DisplayName: "Docker",
		Description: "A hardened container, on Docker or Podman",
		Setup: []string{
			"Install Docker or Podman, and check that `docker info` works for your user",
			"Set terminal.docker_image to an image that has bash",
		},
		Flags: abi.Flags{
			IsRemote: true, IsContainer: true, SkipContainerGuards: true, SessionIsolatedWhenNonpersistent: true,
			CachePathBase: homeDir + "/.hermes",
		},
		Settings: map[string]abi.Setting{
			"image": {
				Type: "string", Default: "nousresearch/hermes-sandbox:desktop",
				Description: "The container's image, which needs bash",
			},
			"volumes": {
				Type:        "list",
				Description: "Mounts, each as SOURCE:TARGET[:OPTIONS]",
			},
			"extra_args": {
				Type:        "list",
				Description: "Further flags of docker run",
			},
			"env": {
				Type:        "map",
				Description: "Variables to set for commands",
			},
			"forward_env": {
				Type:        "list",
				Description: "Names of variables to pass to commands",
			},
			"network": {
				Type: "bool", Default: true,
				Description: "Whether the container has a network",
			},
			"mount_cwd_to_workspace": {
				Type: "bool", Default: false,
				Description: "Whether the project is mounted at /workspace",
			},
			"run_as_host_user": {
				Type: "bool", Default: false,
				Description: "Whether commands run with your user and group ids",
			},
			"snap_compat": {
				Type: "bool", Default: false,
				Description: "Leaves out init and no-new-privileges, for Docker from a snap",
			},
			"shm_size": {
				Type: "string", Default: "1g",
				Description: "The size of /dev/shm",
			},
			"persist_across_processes": {
				Type: "bool", Default: true,
				Description: "Whether the container outlasts the processes that use it",
			},
			"orphan_reaper": {
				Type: "bool", Default: true,
				Description: "Whether the profile's containers that have lost their record are removed",
			},
			"shared_container_key": {
				Type:        "string",
				Description: "Profiles with the same key share /workspace and /root",
			},
		},
	}
}

func (*docker) HarmlessSettings() []string {
	return []string{"shm_size", "persist_across_processes", "orphan_reaper"}
}

func (*docker) Plan(sandbox backend.Sandbox) (backend.Plan, error) {
	at, err := findEndpoint(sandbox.Host.Getenv, sandbox.Profile.HasSandboxAt)
	if err != nil {
		return backend.Plan{}, err
	}
	s, err := newSpec(sandbox)
	if err != nil {
		return backend.Plan{Place: at.address}, err
	}
	s.plan.Place = at.address
	return s.plan, nil
}

func (d *docker) Doctor(ctx context.Context, sandbox backend.Sandbox) ([]abi.Check, error) {
	s, err := newSpec(sandbox)
	if err != nil {
		return nil, err
	}
	e, err := d.engine(sandbox)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	version, err := e.ServerVersion(ctx)
	if err != nil {
		return nil, e.explain("asking for the engine's version", err)
	}
	image := s.config.Image + " is present"
	if _, err := e.ImageInspect(ctx, s.config.Image); cerrdefs.IsNotFound(err) {
		image = s.config.Image + " will be pulled on first use"
	} else if err != nil {
		return nil, e.explain("looking for the image", err)
	}
	if err := e.checkGateable(ctx, sandbox); err != nil {
		return nil, err
	}
	return []abi.Check{
		{OK: true, Label: "engine", Detail: fmt.Sprintf("version %s at %s", version.Version, e.address)},
		{OK: true, Label: "image", Detail: image},
	}, nil
}

// engine returns the client of the engine that the policy names.
func (d *docker) engine(sandbox backend.Sandbox) (*engine, error) {
	at, err := findEndpoint(sandbox.Host.Getenv, sandbox.Profile.HasSandboxAt)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.engines[at]; e != nil {
		if !slices.ContainsFunc(e.certificateFiles, statefile.Stamp.Changed) {
			return e, nil
		}
		_ = e.Close() // which ends only its idle connections
	}
	e, err := newEngine(at)
	if err != nil {
		return nil, err
	}
	if d.engines == nil {
		d.engines = map[endpoint]*engine{}
	}
	d.engines[at] = e
	return e, nil
}

// Close drops the connections. Containers stay as they are.
func (d *docker) Close() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.engines {
		err = errors.Join(err, e.Close())
	}
	return err
}
