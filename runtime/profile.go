package runtime

import (
	"context"
	"io"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/capture"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// Workspace returns the project that the runtime was launched in: the top of its git
// checkout, or else the launch directory.
func (r *Runtime) Workspace() string { return r.policies.Last().Dirs.Workspace() }

// Config returns the configuration that the next command would run under.
func (r *Runtime) Config() (*config.Config, error) {
	return fromPolicy(r, func(p *policy.Policy) (*config.Config, error) { return p.Config, nil })
}

// Reload reads the configuration again, whether or not it seems to have changed.
func (r *Runtime) Reload() error { return r.policies.Reload() }

// Plugins returns the manager of the profile's plugins. It holds the policy of the moment,
// so ask for a new one for each piece of work.
func (r *Runtime) Plugins() (*plugins.Manager, error) { return r.policies.Plugins() }

// Host returns the variables and the helpers' environment that a backend would be given, for
// other work that needs them, such as signing in to a registry.
func (r *Runtime) Host() (backend.Host, error) {
	return fromPolicy(r, func(p *policy.Policy) (backend.Host, error) { return p.Host(abi.Manifest{}), nil })
}

// MaskSecrets masks known secrets, as in a command's output. It is for text that reaches a
// model in another way, such as a file's.
func (r *Runtime) MaskSecrets(text string) (string, error) {
	return fromPolicy(r, func(p *policy.Policy) (string, error) { return p.Secrets.Mask(text), nil })
}

// AllowHost adds an entry to terminal.network_allow in the profile's config.yaml. What runs gets it now.
func (r *Runtime) AllowHost(entry string) error {
	return r.call(context.Background(), func(ctx context.Context, p *policy.Policy) error {
		return r.sandboxes.AllowHost(ctx, p, entry)
	})
}

// WithdrawHosts is for entries that have been taken out of terminal.network_allow. Jobs and commands that
// are running lose them now, and not with their sandbox's next command.
func (r *Runtime) WithdrawHosts(ctx context.Context, entries ...string) error {
	return r.call(ctx, func(ctx context.Context, _ *policy.Policy) error {
		return r.sandboxes.WithdrawHosts(ctx, entries)
	})
}

// SaveOutput keeps a copy of masked output beside those of truncated results, for a caller that shortens
// it further. It returns the copy's path, or "" if it could not be written.
func (r *Runtime) SaveOutput(stream, text string) string {
	saved := capture.New(0, r.policies.Last().Dirs.State("output"), "."+stream)
	_, _ = io.WriteString(saved, text) // it never fails
	return saved.Finish().Path
}
