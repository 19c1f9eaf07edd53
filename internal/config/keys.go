package config

import (
	"errors"
	"math"
	"slices"

	"github.com/hermbox/hermbox/internal/egress"
)

// The names of the general keys. Each one's type and default stand in builtinKeys.
const (
	KeyBackend        = "terminal.backend"
	KeyCwd            = "terminal.cwd"
	KeyTimeout        = "terminal.timeout"
	KeyPersistent     = "terminal.container_persistent"
	KeyIdleLimit      = "terminal.lifetime_seconds"
	KeyEnvPassthrough = "terminal.env_passthrough"
	KeyRemoteHome     = "terminal.remote_home"
	KeyMaxOutput      = "tool_output.max_bytes"

	KeyApprovalMode    = "approvals.mode"
	KeyDeny            = "approvals.deny"
	KeyApprovalTimeout = "approvals.timeout"
	KeyApprovalQueue   = "approvals.queue"
	KeyAllowFlag       = "approvals.allow_flag"
	KeyAskEverywhere   = "approvals.ask_everywhere"
	KeyAllowlist       = "command_allowlist"

	KeyMediaStrict       = "gateway.strict"
	KeyMediaSource       = "gateway.media_source"
	KeyMediaDirs         = "gateway.media_delivery_allow_dirs"
	KeyMediaTrustRecent  = "gateway.trust_recent_files"
	KeyMediaRecentWindow = "gateway.trust_recent_files_seconds"

	KeyNetworkAllow       = "terminal.network_allow"
	KeyNetworkCredentials = "terminal.network_credentials"

	KeyJailNetwork = "terminal.jail_network"

	KeyCheckpoints      = "terminal.checkpoints"
	KeyCheckpointFileMB = "terminal.checkpoint_file_mb"
	KeyCheckpointsMB    = "terminal.checkpoint_store_mb"
	KeyCheckpointDays   = "terminal.checkpoint_days"

	KeyMCPBackends = "mcp.backends"
)

// The names of the keys that every container backend shares. See [ResourceKeys].
const (
	KeyContainerCPU    = "terminal.container_cpu"
	KeyContainerMemory = "terminal.container_memory"
	KeyContainerDisk   = "terminal.container_disk"
)

const (
	keyOldBackend = "terminal.env_type" // Hermes still reads it where there is no terminal.backend

	// Others declare these, and this package gives them special care.
	keyAllowedPlugins   = "plugins.allow"
	keyTrustedKeys      = "plugins.trusted_keys"
	keyDenyCapabilities = "plugins.deny_capabilities"
	keyDockerNetwork    = "terminal.docker_network"
)

// sections are the top-level keys that concern hermbox. The rest are Hermes's own.
var sections = []string{"terminal", "approvals", "tool_output", "plugins", "gateway", "mcp", KeyAllowlist}

// isShared reports whether Hermes keeps keys in a section that hermbox does not list.
func isShared(section string) bool {
	return section == "plugins" || section == "gateway" || section == "mcp"
}

// namedSections are Hermes's sections whose keys are names that the user chooses.
var namedSections = []string{
	"mcp_servers", "providers", "custom_providers", "quick_commands", "personalities", "platforms",
	"model_overrides", "model_aliases", "auxiliary", "tools", "toolsets", "skills", "hooks", "plugins",
}

// hermesKeys lie in hermbox's sections, but concern only Hermes.
var hermesKeys = []string{
	"terminal.sudo_password", "tool_output.max_lines", "tool_output.max_line_length",
	"approvals.single_query_mode", "approvals.unattended_mode", "approvals.smart_policy", "approvals.approvers",
	"approvals.denial_breaker_threshold", "approvals.mcp_reload_confirm", "approvals.destructive_slash_confirm",
}

// askingPins each mean that dangerous commands wait for a person.
var askingPins = []Pin{
	PinnedTo(KeyApprovalMode, "manual"),
	PinnedTo(KeyAskEverywhere, true),
	PinnedTo(KeyAllowFlag, false),
}

// builtinKeys are applied on every backend.
var builtinKeys = []Key{
	{
		Name: KeyBackend, Type: String, Default: "local", Help: "where commands run",
		Weakens: []Pin{PinnedTo(KeyMediaSource, "sandbox")}, // on local, every file is the sandbox's
	},
	{Name: KeyCwd, Type: String, Help: "the directory of a session's first command"},
	{Name: KeyTimeout, Type: Int, Default: 180, Help: "seconds before a command is killed"},
	{Name: KeyPersistent, Type: Bool, Default: true, Help: "whether a sandbox outlives its sessions"},
	{
		Name: KeyEnvPassthrough, Type: List, Help: "names of variables to pass to commands",
		Weakens: []Pin{sandboxPin()},
	},
	{Name: KeyMaxOutput, Type: Int, Default: 50_000, Help: "output kept in a structured result"},
	{
		Name: KeyApprovalMode, Type: String, Default: "manual", Choices: []string{"manual", "off"},
		Help: "whether dangerous commands ask first", Weakens: append([]Pin{{Key: KeyAllowlist}}, askingPins...),
	},
	{Name: KeyDeny, Type: List, Help: "patterns of commands that never run"},
	{Name: KeyApprovalTimeout, Type: Int, Default: 300, Help: "seconds to wait for an answer"},
	{Name: KeyApprovalQueue, Type: Bool, Help: "whether a question waits when its caller has nobody to ask"},
	{Name: KeyAllowFlag, Type: Bool, Default: true, Help: "whether --approve is accepted", Weakens: askingPins},
	{
		Name: KeyAskEverywhere, Type: Bool, Help: "whether dangerous commands ask on isolated backends too",
		Weakens: askingPins,
	},
	{Name: KeyAllowlist, Type: List, Help: "patterns of commands that run without asking", Weakens: askingPins},
	{Name: KeyMCPBackends, Type: List, Help: "further backends that a model may choose over MCP"},
	{
		Name: KeyIdleLimit, Type: Int, Default: 300,
		Help: "how long a sandbox may lie idle before it is stopped; 0 is for ever; unless it is set, " +
			"a jail has a week",
	},
	{
		Name: KeyMediaStrict, Type: Bool,
		Help:    "whether MEDIA admits only allowed roots and recent files, and never fetches",
		Weakens: []Pin{PinnedTo(KeyMediaTrustRecent, false), {Key: KeyMediaRecentWindow}},
	},
	{
		Name: KeyMediaSource, Type: String, Default: "sandbox", Choices: []string{"auto", "sandbox"},
		Help:    "whether MEDIA may name any file on this machine",
		Weakens: []Pin{sandboxPin()},
	},
	{
		Name: KeyMediaDirs, Type: List, Help: "further allowed roots for MEDIA",
		Weakens: []Pin{
			sandboxPin(), PinnedTo(KeyMediaSource, "sandbox"),
			PinnedTo(KeyMediaStrict, true), PinnedTo(KeyMediaTrustRecent, false),
		},
	},
	{Name: KeyMediaTrustRecent, Type: Bool, Default: true, Help: "whether strict mode admits recent files"},
	{
		Name: KeyMediaRecentWindow, Type: Int, Default: 600, Help: "seconds for which a changed file counts as recent",
		Weakens: []Pin{{Key: KeyMediaStrict, When: admitsRecentFiles}},
	},
	{
		Name: KeyNetworkAllow, Type: List, CheckItem: checkHost, Help: "the hosts that commands may reach",
	},
	{
		Name: KeyNetworkCredentials, Type: ListMap, CheckItem: checkHost,
		Help: "variables that commands use without seeing them, each with the hosts that it is for",
	},
	{Name: KeyCheckpoints, Type: Bool, Default: true, Help: "whether changes to the workspace can be undone"},
	{Name: KeyCheckpointFileMB, Type: Int, Default: 50, Help: "the largest file that a checkpoint holds, in MB"},
	{Name: KeyCheckpointsMB, Type: Int, Default: 5120, Help: "the most that all checkpoints take, in MB"},
	{Name: KeyCheckpointDays, Type: Int, Default: 14, Help: "the days for which a change can be undone"},
	{Name: KeyRemoteHome, Type: String, Help: "the home in a remote sandbox, for ~ in paths and for the denylist"},
}

// checkHost gives the reason alone, without the entry that the error quotes.
func checkHost(entry string) error {
	_, err := egress.ParseRule(entry)
	return errors.Unwrap(err)
}

func admitsRecentFiles(c *Config) bool {
	return c.Bool(KeyMediaStrict) && (c.Bool(KeyMediaTrustRecent) || !c.Pinned(KeyMediaTrustRecent))
}

// ResourceKeys returns the keys that every container backend shares, as the named one's.
func ResourceKeys(owner string) []Key {
	keys := []Key{
		{Name: KeyContainerCPU, Type: Float, Default: 1.0, Help: "a container's processors; 0 is no limit"},
		{Name: KeyContainerMemory, Type: Int, Default: 5120, Help: "a container's memory in MB; 0 is no limit"},
		{Name: KeyContainerDisk, Type: Int, Default: 51200, Help: "a container's disk in MB; 0 is no limit"},
	}
	for i := range keys {
		keys[i].Backend = owner
	}
	return keys
}

// unappliedKeys returns the keys that hermbox recognises, but applies only if a Schema declares them.
func unappliedKeys() []Key {
	keys := slices.Concat(ResourceKeys(""), hermesTypedKeys)
	for i := range keys {
		keys[i].Help = "" // it would describe an effect that the key does not have
	}
	for _, name := range declaredElsewhere {
		keys = append(keys, Key{Name: name, Type: untyped})
	}
	// The entries of a map are keys too, so this one is recognised only with its shape.
	return append(keys, Key{Name: "terminal.docker_env", Type: Map})
}

// declaredElsewhere names keys whose type and default stand in a backend's manifest or in package
// plugins. A program that lacks the backend must not take them for typos.
var declaredElsewhere = []string{
	"terminal.docker_image",
	"terminal.docker_forward_env",
	"terminal.docker_volumes",
	"terminal.docker_extra_args",
	keyDockerNetwork,
	"terminal.docker_persist_across_processes",
	"terminal.docker_orphan_reaper",
	"terminal.docker_mount_cwd_to_workspace",
	"terminal.docker_run_as_host_user",
	"terminal.docker_snap_compat",
	"terminal.docker_shm_size",
	"terminal.docker_shared_container_key",
	"terminal.ssh_host",
	"terminal.ssh_user",
	"terminal.ssh_key",
	"terminal.ssh_port",
	"terminal.singularity_image",
	"terminal.modal_image",
	"terminal.modal_mode",
	"terminal.daytona_image",
	"terminal.vercel_runtime",
	"terminal.vercel_image",
	keyAllowedPlugins,
	keyTrustedKeys,
	keyDenyCapabilities,
}

// hermesTypedKeys are Hermes's keys that nothing in hermbox declares, with Hermes's types and defaults.
var hermesTypedKeys = []Key{
	{Name: "terminal.degraded_mode", Type: String, Default: "warn", Choices: []string{"warn", "fail"}},
	{Name: "terminal.temp_dir", Type: String},
	{Name: "terminal.sandbox_dir", Type: String},
	{Name: "terminal.persistent_shell", Type: Bool, Default: true},
	{Name: "terminal.credential_files", Type: List},
	{Name: "terminal.shell_init_files", Type: List},
	{Name: "terminal.auto_source_bashrc", Type: Bool, Default: true},
	{Name: "terminal.home_mode", Type: String, Default: "auto", Choices: []string{"auto", "real", "profile"}},
	{Name: "terminal.daemon_term_grace_seconds", Type: Float, Default: 2.0},
	{Name: "terminal.oneshot_completion_wait_seconds", Type: Int, Default: 600},
	{Name: "terminal.sync_back_max_bytes", Type: Int, Default: min(2<<30, math.MaxInt)},
	{Name: "terminal.font_family", Type: String},
	{Name: "terminal.client_env_passthrough", Type: List},
	{Name: "terminal.process_wait_auto_notify", Type: Bool, Default: true},
	{Name: "approvals.cron_mode", Type: String, Default: "deny"},
	{Name: "plugins.enabled", Type: List},
	{Name: "plugins.disabled", Type: List},
	{Name: "plugins.isolation", Type: String},
}

// isDenyList reports whether a managed value adds to the user's instead of replacing it.
func isDenyList(name string) bool {
	return name == KeyDeny || name == keyDenyCapabilities || name == "terminal.jail_hide"
}

// isProtection reports whether losing a key's value leaves commands less confined.
func isProtection(name string) bool {
	return isDenyList(name) || slices.Contains([]string{
		KeyBackend, KeyAllowFlag, KeyAskEverywhere, KeyMediaStrict, KeyMediaTrustRecent,
		KeyNetworkAllow, KeyNetworkCredentials, keyDockerNetwork, keyAllowedPlugins, keyTrustedKeys,
	}, name)
}

// irregularVariable returns the variable of a key that is not TERMINAL_ and its name.
func irregularVariable(name string) string {
	switch name {
	case KeyBackend:
		return "TERMINAL_ENV"
	case KeyMediaStrict:
		return "HERMES_MEDIA_DELIVERY_STRICT"
	case KeyMediaDirs:
		return "HERMES_MEDIA_ALLOW_DIRS"
	case KeyMediaTrustRecent:
		return "HERMES_MEDIA_TRUST_RECENT_FILES"
	case KeyMediaRecentWindow:
		return "HERMES_MEDIA_TRUST_RECENT_SECONDS"
	}
	return ""
}
