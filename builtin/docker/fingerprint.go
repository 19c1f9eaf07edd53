package docker

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A shape is the settings that only a new container can take. Its digest labels every
// container, so a field is never renamed, and a new one is left out while it is empty.
type shape struct {
	Image string `json:"image"`
	// Binds are the operator's mounts and the workspace's, with links followed.
	Binds          []string `json:"binds,omitempty"`
	Flags          []string `json:"flags,omitempty"`
	Offline        bool     `json:"offline,omitempty"`
	HostUser       string   `json:"host_user,omitempty"`
	Snap           bool     `json:"snap,omitempty"`
	ShmBytes       int64    `json:"shm_bytes,omitempty"`
	DiskMB         int      `json:"disk_mb,omitempty"`
	SharedVolumes  string   `json:"shared_volumes,omitempty"`
	LacksWorkspace bool     `json:"lacks_workspace,omitempty"`
	// Gateway is set behind the gateway. It names the folder that the gateway's files are mounted from, which
	// moves with the profile. A plan, which knows no folder, has only the last part of that name.
	Gateway string `json:"gateway,omitempty"`
}

func hash(value any) string {
	text, _ := json.Marshal(value) // plain data always encodes
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// setFingerprints must be called before the spec is fitted to an engine.
func (s *spec) setFingerprints(sandbox backend.Sandbox) {
	wanted := shape{
		Image:          s.config.Image,
		Binds:          s.host.Binds,
		Flags:          s.shapingFlags,
		Offline:        !setting[bool](sandbox, "network"),
		Snap:           setting[bool](sandbox, "snap_compat"),
		ShmBytes:       s.host.ShmSize,
		SharedVolumes:  s.sharedVolumes,
		LacksWorkspace: s.lacksWorkspace,
	}
	if s.asHostUser {
		wanted.HostUser = s.config.User
	}
	if sandbox.Gated {
		wanted.Gateway = uplink.Dir(sandbox.Dir)
	}
	if sandbox.Resources != nil {
		wanted.DiskMB = sandbox.Resources.DiskMB
	}
	s.shape = hash(wanted)
	s.plan.Fingerprint = fmt.Sprint(s.shape, " ", s.host.NanoCPUs, " ", s.host.Memory)
	if s.plan.Transient {
		s.plan.Fingerprint += " transient"
	}
	if sandbox.Gated {
		return // the first release's label would match a container that is merely offline
	}
	s.firstRelease = hash(struct {
		Config         container.Config
		Host           container.HostConfig
		Platform       string
		AsHostUser     bool
		SharedVolumes  string
		LacksWorkspace bool
	}{s.config, s.host, s.platformName, s.asHostUser, s.sharedVolumes, s.lacksWorkspace})
}

// matches reports whether a container was made for these settings, limits aside. The first
// release's label is a digest of the SDK's structs. Should those change, its containers are
// replaced once, with their files.
func (s *spec) matches(c *container.InspectResponse) bool {
	if isTransient(c.Config.Labels) && !s.plan.Transient {
		return false // its label would have it removed later, with files that were meant to last
	}
	label := c.Config.Labels[fingerprintLabel]
	return label == s.shape || label == s.firstRelease && label != ""
}
