package policy

import (
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// SharedVariables returns those of the named variables that are set, hold no secret, and
// do not come from the project, whose .env must not steer hermbox or its helpers. Each is spelled
// as it was asked for.
func (p *Policy) SharedVariables(names ...string) []string {
	inherited, _ := p.Secrets.Environ(secrets.Audience{Inherit: true})
	env := []string{}
	for _, entry := range inherited {
		name, value, _ := strings.Cut(entry, "=")
		i := slices.IndexFunc(names, func(wanted string) bool { return sameVariable(goruntime.GOOS, name, wanted) })
		if i >= 0 && value != "" && p.Getenv(names[i]) == value && !p.HoldsSecret(name, value) {
			env = append(env, names[i]+"="+value)
		}
	}
	return env
}

// sameVariable ignores letter case on Windows, where PATH is usually spelled Path.
func sameVariable(system, a, b string) bool {
	return a == b || system == "windows" && strings.EqualFold(a, b)
}

// HoldsSecret counts a password in a URL even if it is too ordinary to mask.
func (p *Policy) HoldsSecret(name, value string) bool {
	return p.Secrets.Contains(value) || credential.PasswordsIn(name, value) != nil
}

// Getenv returns one of the user's variables, secret or not.
func (p *Policy) Getenv(name string) string {
	if value := p.Config.UserVariable(name); value != "" {
		return value // even if the project's .env, which a command can write, has replaced it
	}
	return lookUpVariable(goruntime.GOOS, p.Config.Env(), name)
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
