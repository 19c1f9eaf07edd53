package abi

import "cmp"

// A Manifest describes a backend. A plugin carries its own in [ManifestSection],
// where the host reads it without running any code.
type Manifest struct {
	// Name is the value of terminal.backend that selects the backend.
	Name    string `json:"name" yaml:"name"`
	Version string `json:"version" yaml:"version"`
	// Kind is always "backend".
	Kind string `json:"kind" yaml:"kind"`
	// ABI is the [Version] that the plugin was written for.
	ABI         int       `json:"abi" yaml:"abi"`
	Transport   Transport `json:"transport" yaml:"transport"`
	DisplayName string    `json:"display_name" yaml:"display_name"`
	Description string    `json:"description" yaml:"description"`
	// Setup holds instructions for the operator, one step each.
	Setup []string `json:"setup,omitempty" yaml:"setup"`
	Flags Flags    `json:"flags" yaml:"flags"`
	// Settings are keyed by short name. The operator sets the setting "url" of
	// the backend "acme" as terminal.acme_url.
	Settings map[string]Setting `json:"settings,omitempty" yaml:"settings"`
	// ShortName stands for Name in those keys. It is Name up to one of its underscores.
	ShortName    string       `json:"short_name,omitempty" yaml:"short_name"`
	Capabilities Capabilities `json:"capabilities" yaml:"capabilities"`
}

// Key returns the name by which the operator knows a setting.
func (m Manifest) Key(setting string) string {
	return "terminal." + cmp.Or(m.ShortName, m.Name) + "_" + setting
}

// A Transport is the way in which a backend carries a command.
type Transport string

const (
	// Duplex backends carry live byte streams in both directions.
	Duplex Transport = "duplex"
	// Simple backends take command text, and return output text and an exit code.
	Simple Transport = "simple"
)

// Flags are all that policy knows about a backend; it never asks for a name.
// The defaults given here apply to a manifest that leaves a flag out.
type Flags struct {
	// IsRemote says that commands do not see this machine's files. Default true.
	IsRemote bool `json:"is_remote" yaml:"is_remote"`
	// IsContainer says that commands run in an image with a layout of its own, so
	// a host directory is no place to start. Default true.
	IsContainer bool `json:"is_container" yaml:"is_container"`
	// SkipContainerGuards asks that dangerous commands run without approval. It is
	// a request, which the host may turn down. Default: IsContainer.
	SkipContainerGuards bool `json:"skip_container_guards" yaml:"skip_container_guards"`
	// CachePathBase is where the profile's cache belongs inside the sandbox.
	CachePathBase string `json:"cache_path_base" yaml:"cache_path_base"`
	// StripEnvKeys are variables that no command on any backend may inherit.
	StripEnvKeys []string `json:"strip_env_keys" yaml:"strip_env_keys"`
	// SessionIsolatedWhenNonpersistent gives each session a sandbox of its own
	// while terminal.container_persistent is false.
	SessionIsolatedWhenNonpersistent bool `json:"session_isolated_when_nonpersistent" yaml:"session_isolated_when_nonpersistent"`
}

// A Setting is a value that the operator may configure. The host checks its type.
type Setting struct {
	// Type is one of string, int, float, bool, list, map and url.
	Type        string `json:"type" yaml:"type"`
	Default     any    `json:"default,omitempty" yaml:"default"`
	Description string `json:"description,omitempty" yaml:"description"`
	// Env names a variable that gives a string or url its value while the key is not set.
	// It starts with the backend's name, and is not a secret.
	Env string `json:"env,omitempty" yaml:"env"`
}

// Capabilities are what a plugin asks of the host beyond the calls that every
// plugin has. The zero value asks for nothing.
//
// Confined and Process each exclude every other capability.
type Capabilities struct {
	HTTP      []Origin  `json:"http,omitempty" yaml:"http"`
	WebSocket []Origin  `json:"websocket,omitempty" yaml:"websocket"`
	Confined  *Confined `json:"confined,omitempty" yaml:"confined"`
	Process   *Process  `json:"process,omitempty" yaml:"process"`
}

// An Origin is a service that a plugin may call.
type Origin struct {
	// Origin is an https URL, or "{name}" for the value of a setting of type url.
	// It may have a path, which comes before that of every route.
	Origin string `json:"origin" yaml:"origin"`
	// Allow lists routes, such as "POST /v1/boxes/*/exec". A * is one path segment.
	Allow      []string    `json:"allow" yaml:"allow"`
	Credential *Credential `json:"credential,omitempty" yaml:"credential"`
	// Secrets names the JSON fields that the host takes out of every reply to these routes,
	// at any depth. Such a reply must be JSON, and reaches the plugin when it is complete.
	Secrets []string `json:"secrets,omitempty" yaml:"secrets"`
	// KeepFrom lists those of Allow that make a sandbox or attach to it. The host keeps
	// fields of their latest successful reply for the sandbox, to fill in Headers.
	KeepFrom []string `json:"keep_from,omitempty" yaml:"keep_from"`
	// Headers are set by the host on every request, and the plugin cannot set them. A value
	// may end in a kept field, as "Bearer {token}" and "{box.id}" do.
	Headers map[string]string `json:"headers,omitempty" yaml:"headers"`
	// CA is "{name}" for a string setting without a default. The operator may set it
	// to a PEM file, whose certificates then replace the system's for this origin.
	CA string `json:"ca,omitempty" yaml:"ca"`
	// Reason tells a reviewer why the plugin needs the origin.
	Reason string `json:"reason" yaml:"reason"`
}

// A Credential is a header that the host adds to each request. The plugin never
// sees its value, which is Prefix followed by that of the variable Env.
type Credential struct {
	Env    string `json:"env" yaml:"env"`
	Header string `json:"header" yaml:"header"`
	Prefix string `json:"prefix,omitempty" yaml:"prefix"`
}

// Process lets a plugin run one program on this machine, with arguments that are
// fixed in its manifest.
type Process struct {
	// Programs are the names that the program goes by. The first in PATH is used.
	Programs []string `json:"programs" yaml:"programs"`
	// Env names the variables that it inherits besides PATH, HOME and the locale.
	Env []string `json:"env,omitempty" yaml:"env"`
	// Templates are lists of arguments, by name. The host fills the placeholders:
	// {sandbox}, {dir}, {dir/NAME}, {cpu}, {memory_mb}, {disk_mb}, {volume},
	// {idle_watch}, {command}, and the name of any setting. Items after "<" are the
	// fields of a JSON document for the program's stdin.
	Templates map[string][]string `json:"templates" yaml:"templates"`
	// Reason tells a reviewer why the plugin needs the capability.
	Reason string `json:"reason" yaml:"reason"`
}

// Confined lets a plugin have the host's command run on this machine, inside
// limits that the host enforces and only the operator can widen.
type Confined struct {
	// Reason tells a reviewer why the plugin needs the capability.
	Reason string `json:"reason" yaml:"reason"`
}
