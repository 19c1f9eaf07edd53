package docker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"mvdan.cc/sh/v3/syntax"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	homeDir      = "/root" // for every user, so that the cache has one place
	workspaceDir = "/workspace"

	sharedPrefix     = "hermbox-shared-"
	defaultPidsLimit = 2048
	noNewPrivileges  = "no-new-privileges"
)

// A spec is the container that the settings ask for. It is made without asking the
// engine, and is the only source of a plan, a fingerprint and a container.
type spec struct {
	config container.Config
	host   container.HostConfig
	// platformName is --platform as it was written, which labels and fingerprints hold.
	platformName string
	// platform is nil for the engine's own.
	platform   *ocispec.Platform
	asHostUser bool
	// sharedVolumes starts the names of the home's and the workspace's volumes, if profiles share them.
	sharedVolumes string
	// lacksWorkspace says that the workspace is to be mounted, but is not known.
	lacksWorkspace bool

	plan backend.Plan
	// userHome is the user's home on this machine.
	userHome string
	// targets are the paths in the container at which the operator mounts something.
	targets []string
	// borrowed are the volumes that come from other containers.
	borrowed []string
	// own are those of homeDir and workspaceDir that hermbox provides.
	own []string
	// links are those on the way to the mounts' sources.
	links      []string
	attachment attachment
	// pull says when the image is fetched, as --pull does.
	pull      string
	flagFiles []flagFile
	// namedVariables are those that the settings give outside any file.
	namedVariables []string
	// shapingFlags are those that only a new container can take, each in one spelling.
	shapingFlags []string
	// shape labels the container, and firstRelease is the label that the first release gave it.
	shape, firstRelease string
}

func setting[T any](sandbox backend.Sandbox, name string) T {
	value, _ := sandbox.Settings[name].(T)
	return value
}

func badSetting(name string, err error) error {
	hint := cmp.Or(abi.AsError(err).Hint, "correct it; docs/docker.md has the accepted forms")
	return abi.Errorf(abi.NotConfigured, "terminal.%s: %w", name, err).WithHint("%s", hint)
}

func newSpec(sandbox backend.Sandbox) (*spec, error) {
	s := baseSpec(setting[bool](sandbox, "snap_compat"))
	s.userHome = cmp.Or(sandbox.Host.Getenv("HOME"), sandbox.Host.Getenv("USERPROFILE"))
	s.plan = backend.Plan{
		Dir: workspaceDir, Env: map[string]string{}, Overrides: map[string]string{},
		Forward: slices.Clone(setting[[]string](sandbox, "forward_env")),
	}
	maps.Copy(s.plan.Env, setting[map[string]string](sandbox, "env"))
	s.plan.Transient = !setting[bool](sandbox, "persist_across_processes")
	if key := setting[string](sandbox, "shared_container_key"); key != "" && sandbox.Persistent {
		s.sharedVolumes = sharedPrefix + ownDigest(sandbox.Profile, s.userHome, key)
		s.plan.Exposed = true // a command could destroy another profile's files
	}

	s.config.Image = setting[string](sandbox, "image")
	if _, err := reference.ParseAnyReference(s.config.Image); err != nil {
		return nil, badSetting("docker_image", fmt.Errorf("%.200q: %w", s.config.Image, err))
	}
	if err := s.limit(sandbox); err != nil {
		return nil, err
	}
	for _, volume := range setting[[]string](sandbox, "volumes") {
		if err := s.addVolume(volume); err != nil {
			return nil, badSetting("docker_volumes", fmt.Errorf("%.200q: %w", volume, err))
		}
	}
	if err := s.addFlags(setting[[]string](sandbox, "extra_args")); err != nil {
		return nil, badSetting("docker_extra_args", err)
	}
	if setting[bool](sandbox, "mount_cwd_to_workspace") {
		if err := s.addWorkspace(sandbox.Workspace); err != nil {
			return nil, badSetting("docker_mount_cwd_to_workspace", err)
		}
	}
	if err := s.checkLinks(sandbox.Profile); err != nil {
		return nil, err
	}
	if err := s.readFlagFiles(sandbox.Profile); err != nil {
		return nil, badSetting("docker_extra_args", err)
	}
	s.addScratchDirs()
	s.own = slices.DeleteFunc([]string{homeDir, workspaceDir}, func(dir string) bool {
		return slices.Contains(s.targets, dir)
	})
	if err := s.chooseNetwork(sandbox); err != nil {
		return nil, err
	}
	if err := s.chooseUser(setting[bool](sandbox, "run_as_host_user")); err != nil {
		return nil, err
	}
	if err := s.checkVariables(); err != nil {
		return nil, err
	}
	s.grantCapabilities()
	s.setFingerprints(sandbox)
	return s, nil
}

// baseSpec returns what every container starts from.
func baseSpec(snap bool) *spec {
	s := &spec{
		config: container.Config{
			// The container lasts while this reads an input that nobody writes or closes.
			Entrypoint: []string{"bash", "--norc", "-c", "trap exit TERM; while read -r; do :; done"},
			OpenStdin:  true,
			// Commands' variables travel with each command, where `docker inspect` cannot show them.
			Env:         []string{"HOME=" + homeDir},
			WorkingDir:  "/",
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
			Labels:      map[string]string{},
		},
		host: container.HostConfig{
			Init:      new(!snap),
			Tmpfs:     map[string]string{},
			Resources: container.Resources{PidsLimit: new(int64(defaultPidsLimit))},
		},
	}
	if !snap {
		s.host.SecurityOpt = []string{noNewPrivileges}
	}
	return s
}

func (s *spec) limit(sandbox backend.Sandbox) (err error) {
	if size := setting[string](sandbox, "shm_size"); size != "" {
		if s.host.ShmSize, err = units.RAMInBytes(size); err != nil {
			return badSetting("docker_shm_size", err)
		}
	}
	r := cmp.Or(sandbox.Resources, &abi.Resources{})
	if !isProcessorCount(r.CPU) || min(r.MemoryMB, r.DiskMB) < 0 || r.MemoryMB > 1<<30 {
		return abi.Errorf(abi.NotConfigured, "a container cannot have %v processors, %d MB of memory and %d MB of disk",
			r.CPU, r.MemoryMB, r.DiskMB).
			WithHint("correct terminal.container_cpu, container_memory or container_disk; 0 is no limit")
	}
	s.host.NanoCPUs = int64(r.CPU * 1e9)
	s.host.Memory = int64(r.MemoryMB) << 20
	s.host.MemorySwap = s.host.Memory // of memory and swap together
	if r.DiskMB > 0 {
		s.host.StorageOpt = map[string]string{"size": fmt.Sprintf("%dm", r.DiskMB)}
	}
	return nil
}

// isProcessorCount is false of a value that would overflow, or round to the zero that means no limit.
func isProcessorCount(n float64) bool { return n == 0 || n >= 0.01 && n <= 1e6 }

func (s *spec) chooseUser(asHostUser bool) error {
	switch {
	case asHostUser && s.config.User != "":
		return badSetting("docker_extra_args", errors.New("--user contradicts terminal.docker_run_as_host_user"))
	case asHostUser && os.Getuid() < 0:
		return badSetting("docker_run_as_host_user", errors.New("this system has no user ids"))
	case asHostUser:
		s.asHostUser, s.config.User = true, fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
	}
	return nil
}

// grantCapabilities adds what it takes to manage files and packages, less what the
// operator has dropped: to the engine, an added capability beats a dropped one.
func (s *spec) grantCapabilities() {
	usual := []string{"DAC_OVERRIDE", "CHOWN", "FOWNER"}
	if s.config.User == "" {
		usual = append(usual, "SETUID", "SETGID") // package managers drop to a user of their own
	}
	for _, name := range usual {
		if !slices.Contains(s.host.CapDrop, name) && !slices.Contains(s.host.CapDrop, "ALL") {
			s.host.CapAdd = append(s.host.CapAdd, name)
		}
	}
	s.host.CapDrop = []string{"ALL"}
}

func (s *spec) checkVariables() error {
	for _, name := range slices.Sorted(maps.Keys(s.plan.Env)) {
		if !syntax.ValidName(name) {
			return badSetting("docker_env", fmt.Errorf("bash cannot set a variable named %.80q", name))
		}
	}
	return nil
}

// clone returns a copy that can be completed for one container.
func (s *spec) clone() *spec {
	c := *s
	c.config.Labels, c.host.Tmpfs = maps.Clone(s.config.Labels), maps.Clone(s.host.Tmpfs)
	c.config.Volumes, c.host.Mounts = maps.Clone(s.config.Volumes), slices.Clone(s.host.Mounts)
	c.targets = slices.Clone(s.targets)
	return &c
}
