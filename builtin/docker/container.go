package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A container is named after its sandbox, but only these labels make it, or a volume, hermbox's.
const (
	labelPrefix      = "hermbox."
	sandboxLabel     = labelPrefix + "sandbox"
	profileLabel     = labelPrefix + "profile"
	fingerprintLabel = labelPrefix + "fingerprint"
	// imageLabel names the configured image, and userLabel the user that it names. The container
	// itself may be made from a copy of its predecessor.
	imageLabel = labelPrefix + "image"
	userLabel  = labelPrefix + "image-user"
	// sourceLabel has the id of the container that was copied to make this one.
	sourceLabel = labelPrefix + "source"
	// volumesLabel lists the operator's volumes.
	volumesLabel = labelPrefix + "volumes"
	// inheritedLabel lists the anonymous volumes that a container took over from its predecessor.
	inheritedLabel = labelPrefix + "inherited"
	// coveredLabel has those of them that a mount hides, as JSON, by their paths.
	coveredLabel = labelPrefix + "covered"
	// borrowsLabel is true of a container that has another's volumes, through --volumes-from.
	borrowsLabel = labelPrefix + "borrows"
	// transientLabel is true of a container that was already set to be removed when its first file was written.
	transientLabel = labelPrefix + "transient"
	// flagLabelsLabel lists the labels that came from flags.
	flagLabelsLabel = labelPrefix + "labels"
)

// A creation is one call of Create.
type creation struct {
	engine  *engine
	sandbox backend.Sandbox
	spec    *spec
	info    system.Info
	// limitNotices are about limits that the engine lacks.
	limitNotices []string
	notices      []string
}

func (c *creation) notef(format string, args ...any) {
	c.notices = append(c.notices, fmt.Sprintf(format, args...))
}

// Create returns the container's id as the state.
func (d *docker) Create(ctx context.Context, sandbox backend.Sandbox) (abi.Created, error) {
	s, err := newSpec(sandbox)
	if err != nil {
		return abi.Created{}, err
	}
	e, err := d.engine(sandbox)
	if err != nil {
		return abi.Created{}, err
	}
	if err := s.checkSources(); err != nil {
		return abi.Created{}, err
	}
	if sandbox.Trial { // the profile's real container may have them
		s.dropAddresses()
		s.sharedVolumes = ""
	}
	c := &creation{engine: e, sandbox: sandbox, spec: s}
	id, err := c.run(ctx)
	if err != nil {
		return abi.Created{}, err
	}
	return abi.Created{State: id, Home: homeDir, Notices: append(c.notices, e.removeOrphans(ctx, sandbox)...)}, nil
}

func (c *creation) run(ctx context.Context) (id string, err error) {
	e := c.engine
	requestCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := e.checkGateable(requestCtx, c.sandbox); err != nil {
		return "", err
	}
	found, err := c.findCurrent(requestCtx)
	if err != nil {
		return "", err
	}
	if found == nil {
		if found, err = c.restoreKept(requestCtx); err != nil {
			return "", err
		}
	}
	if found != nil && c.spec.matches(found) &&
		limitsOf(found.HostConfig.Resources) == limitsOf(c.spec.host.Resources) {
		return found.ID, c.attach(ctx, found)
	}
	if c.info, err = e.supportedFeatures(requestCtx); err != nil {
		return "", err
	}
	c.limitNotices = c.spec.fit(c.info)
	if found == nil {
		return c.createFirst(ctx)
	}
	if c.spec.matches(found) {
		applied, err := e.applyLimits(requestCtx, found, c.spec)
		if err != nil {
			return "", err
		}
		if applied {
			c.notices = append(c.notices, c.limitNotices...)
			return found.ID, c.attach(ctx, found)
		}
	}
	return c.replace(ctx, found)
}

// attach readies the container that the sandbox has.
func (c *creation) attach(ctx context.Context, found *container.InspectResponse) error {
	c.notices = append(c.notices, c.spec.transienceNotices(found)...)
	if c.stash().exists() {
		c.notef("an unfinished change of settings had stopped the container, which ended its processes; " +
			"its files are kept")
	} else if !found.State.Running {
		c.noteRestart(found)
	}
	return c.start(ctx, found.ID)
}

func (c *creation) noteRestart(stopped *container.InspectResponse) {
	if dirs := memoryDirs(stopped); len(dirs) > 0 && hasRun(stopped) {
		c.notef("the container had been stopped, which ended its processes and emptied %s; its other files are kept",
			strings.Join(dirs, ", "))
	}
}

func hasRun(c *container.InspectResponse) bool {
	return c.State.StartedAt != "" && !strings.HasPrefix(c.State.StartedAt, "0001")
}

// createFirst makes a container where the sandbox has none.
func (c *creation) createFirst(ctx context.Context) (string, error) {
	from, err := c.configuredImage(ctx)
	if err != nil {
		return "", err
	}
	id, notices, err := c.create(ctx, c.sandbox.ID, from, nil)
	if err != nil {
		return "", err
	}
	if c.sandbox.State != "" && !c.spec.plan.Transient {
		c.notef("the container had vanished and was created again; only the files in its volumes and mounts are kept")
	}
	c.notices = append(c.notices, notices...)
	return id, c.start(ctx, id)
}

// create makes a container from an origin. old is the one that it is to replace, if any.
func (c *creation) create(
	ctx context.Context, name string, from origin, old *container.InspectResponse,
) (string, []string, error) {
	// An interrupted request would go on in the engine, and finish after the clean-up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	e, s := c.engine, c.spec.clone()
	notices := append([]string{}, c.limitNotices...)
	for _, key := range slices.Sorted(maps.Keys(s.plan.Overrides)) {
		notices = append(notices, s.plan.Overrides[key]+" takes the place of "+key)
	}
	if e.isTCP() && len(s.plan.Mounts) > 0 {
		notices = append(notices,
			"the engine is reached over TCP, so mounts name paths on its machine, which may not be this one")
	}
	s.config.Labels[flagLabelsLabel] = strings.Join(slices.Sorted(maps.Keys(s.config.Labels)), " ")
	s.config.Labels[fingerprintLabel], s.config.Labels[imageLabel] = s.shape, s.imageName()
	s.config.Labels[sandboxLabel], s.config.Labels[profileLabel] = c.sandbox.ID, profileOf(c.sandbox)
	if err := e.findBorrowed(ctx, s); err != nil {
		return "", nil, err
	}
	from.apply(s)
	notices = append(notices, s.mountOwnDirs(c.sandbox, old)...)
	if err := e.createVolumes(ctx, s); err != nil {
		return "", nil, err
	}
	if err := writeGatewayFiles(c.sandbox, ""); err != nil {
		return "", nil, err
	}
	s.mountGatewayFiles(c.sandbox)

	dropQuota := func() {
		s.host.StorageOpt = nil
		notices = append(notices, fmt.Sprintf("terminal.container_disk is not applied: "+
			"the engine's %s storage has no quotas; set it to 0 to accept that", c.info.Driver))
	}
	if s.host.StorageOpt != nil && ignoresQuotas(c.info) {
		dropQuota()
	}
	made, err := e.ContainerCreate(ctx, &s.config, &s.host, s.networking(), s.platform, name)
	if s.host.StorageOpt != nil && errors.Is(fromEngine(err), errNoQuotas) {
		dropQuota()
		made, err = e.ContainerCreate(ctx, &s.config, &s.host, s.networking(), s.platform, name)
	}
	for _, warning := range made.Warnings {
		notices = append(notices, "the engine warns: "+warning)
	}
	return made.ID, notices, e.explain("creating the container", err)
}

// start makes the sandbox's container ready for commands, with any files that were saved for it.
func (c *creation) start(ctx context.Context, id string) error {
	if err := c.boot(ctx, id); err != nil {
		return err
	}
	leftOut, err := c.restore(ctx, id)
	if err != nil {
		return err
	}
	return c.dropStash(leftOut)
}

// boot starts a container, unless it runs.
func (c *creation) boot(ctx context.Context, id string) error {
	// A pull can take long enough for a link to be planted in a mount's path.
	if _, err := newSpec(c.sandbox); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := c.nameContainer(ctx, id); err != nil {
		return err
	}
	e := c.engine
	var err error
	if e.isPaused(ctx, id) {
		err = e.ContainerUnpause(ctx, id)
	} else {
		err = e.ContainerStart(ctx, id, container.StartOptions{})
	}
	if errors.Is(fromEngine(err), errBashNotFound) {
		return c.spec.errNoBash()
	} else if err != nil {
		return e.explain("starting the container", err)
	}
	return e.prepare(ctx, id, c.spec)
}

// find returns a sandbox's container of that name, or nil if there is none.
func (e *engine) find(ctx context.Context, sandboxID, name string) (*container.InspectResponse, error) {
	found, err := e.ContainerInspect(ctx, name)
	switch {
	case cerrdefs.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, e.explain("looking for the container", err)
	case found.ContainerJSONBase == nil || found.State == nil || found.Config == nil || found.HostConfig == nil ||
		found.Config.Labels[sandboxLabel] != sandboxID:
		return nil, abi.Errorf(abi.Denied, "a container named %s exists, but hermbox did not make it", name).
			WithHint("rename or remove it")
	}
	found.State.Running = found.State.Running || found.State.Paused // Podman tells them apart
	return &found, nil
}
