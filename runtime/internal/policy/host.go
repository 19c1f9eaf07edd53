package policy

import (
	"io"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Host returns what a backend may ask of the policy. With an empty manifest it serves other work
// that needs the user's variables, such as signing in to a registry.
func (p *Policy) Host(m abi.Manifest) backend.Host { return backendHost{policy: p, manifest: m} }

type backendHost struct {
	policy   *Policy
	manifest abi.Manifest
}

// Workspace returns the project that hermbox was launched in, whichever the sandbox belongs to.
func (h backendHost) Workspace() string { return h.policy.Dirs.Workspace() }

func (h backendHost) Getenv(name string) string           { return h.policy.Getenv(name) }
func (h backendHost) Redact(text string) string           { return h.policy.Secrets.Mask(text) }
func (h backendHost) Redactor(w io.Writer) io.WriteCloser { return h.policy.Secrets.Writer(w) }
func (h backendHost) Progress(message string)             { h.policy.Info(message) }

func (h backendHost) HelperEnv(names ...string) []string {
	return h.policy.SharedVariables(append([]string{"PATH", "HOME", "LANG", "LC_ALL"}, names...)...)
}

func (h backendHost) Configured(setting string) bool {
	key := h.manifest.Key(setting)
	if h.manifest.Settings[setting].Env != "" || h.policy.Config.Pinned(key) {
		// It can be pinned to its default, which is still the plugin's choice and not the operator's.
		return h.policy.Config.Chosen(key)
	}
	return h.policy.IsConfigured(key)
}
