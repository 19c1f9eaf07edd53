package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Update applies the limits on processors and memory. Nothing else of a container can change.
func (d *docker) Update(ctx context.Context, sandbox backend.Sandbox) (bool, []string, error) {
	s, err := newSpec(sandbox)
	if err != nil {
		return false, nil, err
	}
	e, err := d.engine(sandbox)
	if err != nil {
		return false, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := e.find(ctx, sandbox.ID, sandbox.ID)
	if err == nil && found == nil {
		return false, nil, abi.Errorf(abi.SandboxGone, "the container has vanished")
	}
	if err != nil || found.ID != sandbox.State || !found.State.Running || !s.matches(found) {
		return false, nil, err
	}
	info, err := e.supportedFeatures(ctx)
	if err != nil {
		return false, nil, err
	}
	notices := append(s.fit(info), s.transienceNotices(found)...)
	applied, err := e.applyLimits(ctx, found, s)
	return applied, notices, err
}

type limits struct{ nanoCPUs, memory int64 }

func limitsOf(r container.Resources) limits {
	if r.CPUQuota > 0 && r.CPUPeriod > 0 {
		r.NanoCPUs = int64(float64(r.CPUQuota) / float64(r.CPUPeriod) * 1e9)
	}
	const precision = 1e5 // a quota is in whole microseconds
	return limits{(r.NanoCPUs + precision/2) / precision * precision, r.Memory}
}

// applyLimits reports whether the container has the spec's limits afterwards.
func (e *engine) applyLimits(ctx context.Context, c *container.InspectResponse, s *spec) (bool, error) {
	have, want := limitsOf(c.HostConfig.Resources), limitsOf(s.host.Resources)
	if have == want {
		return true, nil
	}
	if want.nanoCPUs == 0 && have.nanoCPUs != 0 || want.memory == 0 && have.memory != 0 {
		return false, nil // to an update, zero means no change
	}
	if c.State.Running && want.memory != 0 && (have.memory == 0 || want.memory < have.memory) {
		if err := e.checkMemoryFits(ctx, c.ID, want.memory); err != nil {
			return false, err
		}
	}
	update := container.UpdateConfig{
		Resources: container.Resources{
			Memory: s.host.Memory, MemorySwap: s.host.MemorySwap, PidsLimit: s.host.PidsLimit,
		},
		RestartPolicy: c.HostConfig.RestartPolicy,
	}
	if c.HostConfig.CPUQuota > 0 { // as in Podman, whose update ignores NanoCPUs
		update.CPUPeriod, update.CPUQuota = 100_000, want.nanoCPUs/10_000
	} else {
		update.NanoCPUs = s.host.NanoCPUs
	}
	_, err := e.ContainerUpdate(ctx, c.ID, update)
	if cerrdefs.IsNotFound(err) || err != nil && !c.State.Running {
		return false, nil // Podman 4 has no updates
	} else if err != nil {
		return false, e.explain("changing the container's limits", err)
	}
	updated, err := e.ContainerInspect(ctx, c.ID)
	if err != nil {
		return false, e.explain("looking at the container's limits", err)
	}
	return updated.HostConfig != nil && limitsOf(updated.HostConfig.Resources) == want, nil
}

// checkMemoryFits refuses a limit below what is in use. With cgroup v2 the kernel would kill
// processes to reach it, and then the container itself, with the files in its tmpfs.
func (e *engine) checkMemoryFits(ctx context.Context, id string, limit int64) error {
	response, err := e.ContainerStatsOneShot(ctx, id)
	if err != nil {
		return e.explain("asking for the container's use of memory", err)
	}
	defer response.Body.Close()
	var stats container.StatsResponse
	if err := json.NewDecoder(response.Body).Decode(&stats); err != nil {
		return e.explain("asking for the container's use of memory", err)
	}
	memory := stats.MemoryStats
	// A cache can be dropped.
	used := int64(memory.Usage) - int64(memory.Stats["active_file"]+memory.Stats["inactive_file"])
	if used < limit {
		return nil
	}
	return abi.Errorf(abi.NotConfigured, "terminal.container_memory is %d MB, but the container holds %d MB",
		limit>>20, used>>20).
		WithHint("change it back, and first end processes or delete files in /tmp")
}

// supportedFeatures returns the engine's description of itself, without the limits that it lists but does not apply.
func (e *engine) supportedFeatures(ctx context.Context) (system.Info, error) {
	info, err := e.Info(ctx)
	if err != nil {
		return info, e.explain("asking what the engine can do", err)
	}
	if !isRootless(info) || !e.isPodman(ctx) {
		return info, nil
	}
	controllers, err := e.podmanControllers(ctx)
	if err != nil {
		return info, e.explain("asking Podman for its control groups", err)
	}
	has := func(name string) bool { return info.CgroupVersion != "1" && slices.Contains(controllers, name) }
	info.CPUCfsQuota, info.MemoryLimit, info.PidsLimit = has("cpu"), has("memory"), has("pids")
	return info, nil
}

func isRootless(info system.Info) bool { return slices.Contains(info.SecurityOptions, "name=rootless") }

func (e *engine) isPodman(ctx context.Context) bool {
	version, _ := e.ServerVersion(ctx) // the next request reports an engine that does not answer
	return slices.ContainsFunc(version.Components, func(c types.ComponentVersion) bool {
		return strings.HasPrefix(c.Name, "Podman")
	})
}

// podmanControllers returns the control groups that are delegated to the user, which only Podman's own API tells.
func (e *engine) podmanControllers(ctx context.Context) ([]string, error) {
	base := "http://podman"
	if address, ok := strings.CutPrefix(e.address, "tcp://"); ok && e.certificates != "" {
		base = "https://" + address
	} else if ok {
		base = "http://" + address
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/v4.0.0/libpod/info", nil)
	if err != nil {
		return nil, err
	}
	response, err := e.HTTPClient().Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s", response.Status)
	}
	var info struct {
		Host struct{ CgroupControllers []string }
	}
	err = json.NewDecoder(response.Body).Decode(&info)
	return info.Host.CgroupControllers, err
}

// fit leaves out the control groups that the engine lacks, and says so.
func (s *spec) fit(info system.Info) (notices []string) {
	lacks := func(what string) {
		notices = append(notices, what+" is not applied: the engine has no control group for it")
	}
	if s.host.NanoCPUs > 0 && !info.CPUCfsQuota {
		s.host.NanoCPUs = 0
		lacks(config.KeyContainerCPU)
	}
	if s.host.Memory > 0 && !info.MemoryLimit {
		s.host.Memory, s.host.MemorySwap = 0, 0
		lacks(config.KeyContainerMemory)
	}
	if s.host.PidsLimit != nil && *s.host.PidsLimit > 0 && !info.PidsLimit {
		s.host.PidsLimit = nil
		lacks("the limit on processes")
	}
	if s.asHostUser && isRootless(info) {
		s.config.User = "0:0" // which is the user, seen from inside
	}
	return notices
}

// ignoresQuotas is true of containerd's image store, which accepts a size and does nothing with it.
func ignoresQuotas(info system.Info) bool {
	return slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"})
}
