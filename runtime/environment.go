package runtime

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// environment returns the variables that a command is given: on this machine all of
// them, and elsewhere what is added to the sandbox's own. refused explains each that the
// operator asked for in vain.
func (t *target) environment() (env, refused []string) {
	if t.onThisMachine() && !t.confined {
		return t.secrets.Environ(secrets.Audience{Inherit: true})
	}
	forwarded, refused := t.secrets.Environ(secrets.Audience{Forward: t.plan.Forward, Exposed: t.carriedByPlugin()})

	configured := t.plan.Env
	if t.confined {
		// A jail shares this machine's programs and locales, and nothing else of the user's.
		home, temp := privateDirs(t.sandbox)
		env = append(t.shared("LANG"), "HOME="+home, "TMPDIR="+temp)
		for _, entry := range t.shared("PATH") {
			env = append(env, "PATH="+t.usablePath(strings.TrimPrefix(entry, "PATH=")))
		}
		configured, _ = t.config.Settings(t.name)[t.name+"_"+manifest.ConfinedEnv].(map[string]string)
	}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		if t.secrets.HoldsWithheld(configured[name]) {
			refused = append(refused, fmt.Sprintf("%s is not set: its configured value holds a secret; forward that with terminal.env_passthrough", name))
		} else {
			env = append(env, name+"="+configured[name])
		}
	}
	return lastWins(append(env, forwarded...)), refused
}

// withheldFromProgram explains each variable that a plugin's program asks for and is not given.
func (t *target) withheldFromProgram() (notices []string) {
	process := t.backend.Manifest().Capabilities.Process
	if process == nil {
		return nil
	}
	for _, name := range process.Env {
		if value := t.getenv(name); value != "" && t.holdsSecret(name, value) {
			notices = append(notices, fmt.Sprintf("%s is not given to %s: it holds a secret; set it in that program's own configuration",
				name, strings.Join(process.Programs, " or ")))
		}
	}
	return notices
}

// usablePath leaves out the directories that a confined command cannot read. Bash would find
// a program in one and fail to start it, and never go on to the system's own.
func (t *target) usablePath(path string) string {
	open := func(dir string) bool { return confine.InSystem(dir) && !withinAny(dir, t.sandbox.Access.Hidden) }
	usable := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool {
		return filepath.IsAbs(dir) && !open(filepath.Clean(dir)) && !t.reaches(dir) && !open(paths.Resolve(dir))
	})
	// An empty PATH would mean the current directory.
	return cmp.Or(strings.Join(usable, string(filepath.ListSeparator)), shell.SystemPath)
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
// come from the project, whose .env must not steer hermbox or its helpers. Each is spelled as
// it was asked for.
func (p *policy) shared(names ...string) []string {
	inherited, _ := p.secrets.Environ(secrets.Audience{Inherit: true})
	env := []string{}
	for _, entry := range inherited {
		name, value, _ := strings.Cut(entry, "=")
		i := slices.IndexFunc(names, func(wanted string) bool { return sameVariable(goruntime.GOOS, name, wanted) })
		if i >= 0 && value != "" && p.getenv(names[i]) == value && !p.holdsSecret(name, value) {
			env = append(env, names[i]+"="+value)
		}
	}
	return env
}

// sameVariable ignores letter case on Windows, where PATH is usually spelled Path.
func sameVariable(system, a, b string) bool {
	return a == b || system == "windows" && strings.EqualFold(a, b)
}

// holdsSecret counts a password in a URL even if it is too ordinary to mask.
func (p *policy) holdsSecret(name, value string) bool {
	return p.secrets.Contains(value) || credential.PasswordsIn(name, value) != nil
}

func (p *policy) getenv(name string) string {
	return lookUpVariable(goruntime.GOOS, p.config.Env(), name)
}

// lookUpVariable passes over the project's variables, which on Windows may differ from the
// user's only by letter case.
func lookUpVariable(system string, env []config.Variable, name string) string {
	for _, v := range env {
		if !v.FromProject && sameVariable(system, v.Name, name) {
			return v.Value
		}
	}
	return ""
}

// Host returns the variables and the helpers' environment that a backend would be given, for
// other work that needs them, such as signing in to a registry.
func (r *Runtime) Host() (backend.Host, error) {
	p, err := r.current()
	if err != nil {
		return nil, err
	}
	return host{policy: p, logger: r.logger, workspace: r.Workspace}, nil
}

// A host is one backend's [backend.Host].
type host struct {
	policy    *policy
	manifest  abi.Manifest
	logger    *slog.Logger
	workspace func() string
}

// Workspace returns the project that hermbox was launched in, whichever the sandbox belongs to.
func (h host) Workspace() string {
	if h.workspace == nil {
		return ""
	}
	return h.workspace()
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
