package runtime

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/config"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// environment returns the variables that a command is given: on this machine all of
// them, and elsewhere what is added to the sandbox's own. refused explains each that the
// operator asked for in vain.
func (t *target) environment() (env, refused []string) {
	if t.onThisMachine() && !t.confined {
		return t.secrets.Environ(secrets.Audience{Inherit: true})
	}
	// A plugin that carries a command's bytes can read them.
	capabilities := t.backend.Manifest().Capabilities
	exposed := t.backend.Origin != backend.Native && capabilities.Confined == nil && capabilities.Process == nil
	forwarded, refused := t.secrets.Environ(secrets.Audience{Forward: t.plan.Forward, Exposed: exposed})

	configured := t.plan.Env
	if t.confined {
		// A jail shares this machine's programs and locales, and nothing else of the user's.
		home, temp := privateDirs(t.sandbox)
		env = append(t.shared("PATH", "LANG"), "HOME="+home, "TMPDIR="+temp)
		configured, _ = t.config.Settings(t.name)[t.name+"_"+manifest.ConfinedEnv].(map[string]string)
	}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		if t.secrets.Contains(configured[name]) {
			refused = append(refused, fmt.Sprintf("%s is not set: its configured value holds a secret; forward that with terminal.env_passthrough", name))
		} else {
			env = append(env, name+"="+configured[name])
		}
	}
	return lastWins(append(env, forwarded...)), refused
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

func lastWins(env []string) []string {
	byName := map[string]string{}
	for _, entry := range env {
		byName[nameOf(entry)] = entry
	}
	return slices.Sorted(maps.Values(byName))
}

// shared returns those of the named variables that are set, hold no secret, and do not
// come from the project, whose .env must not steer hermbox or its helpers.
func (p *policy) shared(names ...string) []string {
	inherited, _ := p.secrets.Environ(secrets.Audience{Inherit: true})
	return slices.DeleteFunc(inherited, func(entry string) bool {
		return !slices.Contains(names, nameOf(entry)) || p.getenv(nameOf(entry)) == "" || p.secrets.Contains(entry)
	})
}

func (p *policy) getenv(name string) string {
	env := p.config.Env()
	i, found := slices.BinarySearchFunc(env, name, func(v config.Variable, name string) int { return strings.Compare(v.Name, name) })
	if !found || env[i].FromProject {
		return ""
	}
	return env[i].Value
}

// A host is one backend's [backend.Host].
type host struct {
	policy   *policy
	manifest abi.Manifest
	logger   *slog.Logger
}

func (h host) Getenv(name string) string           { return h.policy.getenv(name) }
func (h host) Redact(text string) string           { return h.policy.secrets.Redact(text) }
func (h host) Redactor(w io.Writer) io.WriteCloser { return h.policy.secrets.Writer(w) }
func (h host) Progress(message string)             { h.logger.Info(h.policy.printable(message)) }

func (h host) HelperEnv(names ...string) []string {
	return h.policy.shared(append([]string{"PATH", "HOME", "LANG", "LC_ALL"}, names...)...)
}

func (h host) Configured(setting string) bool {
	return h.policy.configured(manifest.Key(h.manifest, setting))
}

// configured reports whether a key's value is somebody's choice.
func (p *policy) configured(key string) bool {
	value, ok := p.config.Get(key)
	return ok && value.Origin != "default"
}
