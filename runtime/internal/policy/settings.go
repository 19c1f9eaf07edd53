package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Settings are the general keys' values. Package config declares their types and defaults.
type Settings struct {
	Backend string
	// SessionBackend is terminal.backend, whatever a call has chosen.
	SessionBackend string
	Cwd            string
	// SessionCwd is terminal.cwd, whatever a call has chosen.
	SessionCwd    string
	CwdPinned     bool
	Timeout       time.Duration
	TimeoutPinned bool
	Persistent    bool
	IdleLimit     time.Duration
	RemoteHome    string
	MaxOutput     int

	Approval ApprovalSettings
	Media    MediaSettings
	Network  NetworkSettings

	Checkpoints CheckpointSettings
}

// CheckpointSettings say whether a workspace has checkpoints, and how much they hold.
type CheckpointSettings struct {
	On                    bool
	FileMB, StoreMB, Days int
}

// ApprovalSettings say when a command asks, and who may answer.
type ApprovalSettings struct {
	Off             bool
	Deny            []string
	Allowlist       []string
	AllowlistPinned bool
	AllowFlag       bool
	AskEverywhere   bool
	Timeout         time.Duration
	// Queue lets questions wait with no dashboard open. If QueueForbidden, they do not with one either.
	Queue, QueueForbidden bool
}

// MediaSettings say which files MEDIA may deliver.
type MediaSettings struct {
	Strict       bool
	AnySource    bool
	AllowedDirs  []string
	TrustRecent  bool
	RecentWindow time.Duration
}

func readSettings(c *config.Config) Settings {
	return Settings{
		Backend:        strings.ToLower(c.String(config.KeyBackend)),
		SessionBackend: strings.ToLower(c.String(config.KeyBackend)),
		Cwd:            c.String(config.KeyCwd),
		SessionCwd:     c.String(config.KeyCwd),
		CwdPinned:      c.Pinned(config.KeyCwd),
		Timeout:        c.Duration(config.KeyTimeout),
		TimeoutPinned:  c.Pinned(config.KeyTimeout),
		Persistent:     c.Bool(config.KeyPersistent),
		IdleLimit:      c.Duration(config.KeyIdleLimit),
		RemoteHome:     c.String(config.KeyRemoteHome),
		MaxOutput:      c.Int(config.KeyMaxOutput),
		Network:        readNetworkSettings(c),
		Approval: ApprovalSettings{
			Off:             c.String(config.KeyApprovalMode) == "off",
			Deny:            c.Strings(config.KeyDeny),
			Allowlist:       c.Strings(config.KeyAllowlist),
			AllowlistPinned: c.Pinned(config.KeyAllowlist),
			AllowFlag:       c.Bool(config.KeyAllowFlag),
			AskEverywhere:   c.Bool(config.KeyAskEverywhere),
			Timeout:         c.Duration(config.KeyApprovalTimeout),
			Queue:           c.Bool(config.KeyApprovalQueue),
			QueueForbidden:  c.Pinned(config.KeyApprovalQueue) && !c.Bool(config.KeyApprovalQueue),
		},
		Checkpoints: CheckpointSettings{
			On:      c.Bool(config.KeyCheckpoints),
			FileMB:  c.Int(config.KeyCheckpointFileMB),
			StoreMB: c.Int(config.KeyCheckpointsMB),
			Days:    c.Int(config.KeyCheckpointDays),
		},
		Media: MediaSettings{
			Strict:       c.Bool(config.KeyMediaStrict),
			AnySource:    c.String(config.KeyMediaSource) == "auto",
			AllowedDirs:  c.Strings(config.KeyMediaDirs),
			TrustRecent:  c.Bool(config.KeyMediaTrustRecent),
			RecentWindow: c.Duration(config.KeyMediaRecentWindow),
		},
	}
}

// IsConfigured reports whether a key's value is somebody's choice.
func (p *Policy) IsConfigured(key string) bool {
	value, ok := p.Config.Get(key)
	return ok && value.Origin != "default"
}

// ForBackend returns what a backend is told of the policy, for no sandbox in particular.
func (p *Policy) ForBackend(entry backend.Entry) (backend.Sandbox, error) {
	m := entry.Manifest()
	values := p.Config.Settings(m.Name)
	sandbox := backend.Sandbox{
		Sandbox: abi.Sandbox{
			Persistent:  p.Settings.Persistent,
			Settings:    map[string]any{},
			IdleSeconds: p.Config.Int(config.KeyIdleLimit),
		},
		Host:  p.Host(m),
		Gated: p.Settings.Network.Set && CanGate(entry),
	}
	if m.Flags.IsContainer {
		cpu, _ := values[leafOf(config.KeyContainerCPU)].(float64)
		sandbox.Resources = &abi.Resources{
			CPU:      cpu,
			MemoryMB: p.Config.Int(config.KeyContainerMemory),
			DiskMB:   p.Config.Int(config.KeyContainerDisk),
		}
	}
	for name, setting := range m.Settings {
		key := m.Key(name)
		value := values[leafOf(key)]
		// A secret gets into a setting through ${VAR}, and would go on into the plugin.
		if entry.Origin != backend.Native && p.Secrets.Contains(fmt.Sprint(value)) {
			if setting.Env != "" && value == strings.TrimSpace(p.Getenv(setting.Env)) {
				key = setting.Env
			}
			return backend.Sandbox{}, abi.Errorf(abi.NotConfigured, "%s holds a secret, which a plugin may not see",
				key).
				WithHint("take it out; hermbox adds a plugin's credentials to its requests itself")
		}
		sandbox.Settings[name] = value
	}
	return sandbox, nil
}

// BackendSetting returns the value of one of a backend's settings.
func (p *Policy) BackendSetting(m abi.Manifest, setting string) any {
	return p.Config.Settings(m.Name)[leafOf(m.Key(setting))]
}

func leafOf(key string) string { return strings.TrimPrefix(key, "terminal.") }
