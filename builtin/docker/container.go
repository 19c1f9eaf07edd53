package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/volume"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A container is named after its sandbox, but only these labels make it, or a volume, hermbox's.
const (
	labelPrefix      = "hermbox."
	sandboxLabel     = labelPrefix + "sandbox"
	profileLabel     = labelPrefix + "profile"
	fingerprintLabel = labelPrefix + "fingerprint"
)

// Create returns the container's id as the state.
func (d *docker) Create(ctx context.Context, sandbox backend.Sandbox) (abi.Created, error) {
	s, err := newSpec(sandbox)
	if err != nil {
		return abi.Created{}, err
	}
	e, err := d.engine(sandbox.Host)
	if err != nil {
		return abi.Created{}, err
	}
	if err := s.checkSources(); err != nil {
		return abi.Created{}, err
	}
	found, err := e.find(ctx, sandbox.ID)
	if err != nil {
		return abi.Created{}, err
	}
	created := abi.Created{Home: homeDir}
	if found != nil && found.Config.Labels[fingerprintLabel] == s.fingerprint() && !found.State.Dead && found.State.Status != container.StateRemoving {
		created.State = found.ID
	} else if created.State, created.Notices, err = e.replace(ctx, sandbox, s, found); err != nil {
		return abi.Created{}, err
	}

	created.Notices = append(created.Notices, e.reapOrphans(ctx, sandbox)...)

	// A pull can take long enough for a link to be planted in a mount's path.
	if _, err := newSpec(sandbox); err != nil {
		return abi.Created{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if found != nil && found.ID == created.State && found.State.Paused {
		err = e.ContainerUnpause(ctx, found.ID)
	} else {
		err = e.ContainerStart(ctx, created.State, container.StartOptions{})
	}
	if err != nil && strings.Contains(err.Error(), `"bash": executable file not found`) {
		return abi.Created{}, s.errNoBash()
	} else if err != nil {
		return abi.Created{}, e.explain("starting the container", err)
	}
	return created, e.prepare(ctx, created.State, s)
}

// find returns a sandbox's container, or nil if it has none.
func (e *engine) find(ctx context.Context, name string) (*container.InspectResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := e.ContainerInspect(ctx, name)
	switch {
	case cerrdefs.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, e.explain("looking for the container", err)
	case found.ContainerJSONBase == nil || found.State == nil || found.Config == nil || found.Config.Labels[sandboxLabel] != name:
		return nil, abi.Errorf(abi.Denied, "a container named %s exists, but hermbox did not make it", name).WithHint("rename or remove it")
	}
	return &found, nil
}

// replace makes the container, in place of the old one if there is one.
func (e *engine) replace(ctx context.Context, sandbox backend.Sandbox, s *spec, old *container.InspectResponse) (id string, notices []string, _ error) {
	// A mistyped image must not cost the old container's files.
	imageUser, err := e.ensureImage(ctx, sandbox.Host, s)
	if err != nil {
		return "", nil, err
	}
	// An interrupted request would go on in the engine, and finish after the clean-up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if old != nil {
		if err := e.remove(ctx, old.ID); err != nil {
			return "", nil, err
		}
	}
	info, err := e.Info(ctx)
	if err != nil {
		return "", nil, e.explain("asking what the engine can do", err)
	}
	s.Config.Labels[fingerprintLabel] = s.fingerprint() // of what was asked for, not of what fits
	s.Config.Labels[sandboxLabel], s.Config.Labels[profileLabel] = sandbox.ID, profileOf(sandbox)
	notices = s.fit(info)
	if e.isTCP() && len(s.plan.Mounts) > 0 {
		notices = append(notices, "the engine is reached over TCP, so mounts name paths on its machine, which may not be this one")
	}
	notices = append(notices, s.mountOwnDirs(sandbox, cmp.Or(s.Config.User, imageUser))...)

	made, err := e.ContainerCreate(ctx, &s.Config, &s.Host, nil, s.platform(), sandbox.ID)
	if err != nil && s.Host.StorageOpt != nil && lacksQuotas(err) {
		notices = append(notices, fmt.Sprintf("terminal.container_disk is not applied: the engine's %s storage has no quotas; set it to 0 to accept that", info.Driver))
		s.Host.StorageOpt = nil
		made, err = e.ContainerCreate(ctx, &s.Config, &s.Host, nil, s.platform(), sandbox.ID)
	}
	for _, warning := range made.Warnings {
		notices = append(notices, "the engine warns: "+warning)
	}
	return made.ID, notices, e.explain("creating the container", err)
}

// lacksQuotas goes by the text, since nothing else tells whether a storage driver has them.
func lacksQuotas(err error) bool {
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "storage-opt") || strings.Contains(text, "storage option") || strings.Contains(text, "quota")
}

// fit leaves out what the engine cannot do, and says so.
func (s *spec) fit(info system.Info) (notices []string) {
	lacks := func(what string) {
		notices = append(notices, what+" is not applied: the engine has no control group for it")
	}
	if s.Host.NanoCPUs > 0 && !info.CPUCfsQuota {
		s.Host.NanoCPUs = 0
		lacks("terminal.container_cpu")
	}
	if s.Host.Memory > 0 && !info.MemoryLimit {
		s.Host.Memory, s.Host.MemorySwap = 0, 0
		lacks("terminal.container_memory")
	}
	if *s.Host.PidsLimit > 0 && !info.PidsLimit {
		s.Host.PidsLimit = nil
		lacks("the limit on processes")
	}
	if s.AsHostUser && slices.Contains(info.SecurityOptions, "name=rootless") {
		s.Config.User = "0:0" // which is the user, seen from inside
	}
	return notices
}

// Cleanup goes by name and label, so it also finds what an unfinished Create left.
func (d *docker) Cleanup(ctx context.Context, sandbox backend.Sandbox) error {
	e, err := d.engine(sandbox.Host)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := e.find(ctx, sandbox.ID)
	switch {
	case err != nil && abi.AsError(err).Kind != abi.Denied: // a stranger's container is none of ours
		return err
	case found != nil && sandbox.Persistent && !setting[bool](sandbox, "persist_across_processes"):
		return e.remove(ctx, found.ID)
	case found != nil && sandbox.Persistent:
		return e.explain("stopping the container", unlessGone(e.ContainerStop(ctx, found.ID, container.StopOptions{Timeout: new(2)})))
	case sandbox.Persistent:
		return nil
	case found != nil:
		if err := e.remove(ctx, found.ID); err != nil {
			return err
		}
	}
	listed, err := e.VolumeList(ctx, volume.ListOptions{Filters: filters.NewArgs(filters.Arg("label", sandboxLabel+"="+sandbox.ID))})
	for _, v := range listed.Volumes {
		if err == nil && v.Labels[sandboxLabel] == sandbox.ID {
			err = unlessGone(e.VolumeRemove(ctx, v.Name, false))
		}
	}
	return e.explain("removing the sandbox's volumes", err)
}

// remove destroys a container with its anonymous volumes. Named ones stay.
func (e *engine) remove(ctx context.Context, id string) error {
	for {
		err := e.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if !cerrdefs.IsConflict(err) { // which says that somebody else is removing it
			return e.explain("removing the container", unlessGone(err))
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func unlessGone(err error) error {
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}
