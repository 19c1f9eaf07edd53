package runtime

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/runtime/internal/manifest"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// environment returns the variables that a command starts with.
func (t *target) environment() []string {
	inherited, refused := t.secrets.Environ(secrets.Audience{Inherit: true})
	t.notices = append(t.notices, refused...)
	if !t.confined {
		return inherited
	}

	// A jail shares this machine's programs and locales, and nothing else of the user's.
	forwarded, _ := t.secrets.Environ(secrets.Audience{}) // the same are refused
	variables := map[string]string{}
	for _, entry := range inherited {
		if name, value, _ := strings.Cut(entry, "="); name == "PATH" || name == "LANG" {
			variables[name] = value
		}
	}
	variables["HOME"], variables["TMPDIR"] = privateDirs(t.sandbox)
	for _, entry := range forwarded {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	configured, _ := t.config.Settings(t.name)[t.name+"_"+manifest.ConfinedEnv].(map[string]string)
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		if t.secrets.Contains(configured[name]) {
			t.notices = append(t.notices, fmt.Sprintf("%s.%s is not set, because it holds a secret; forward that with terminal.env_passthrough",
				manifest.Key(t.backend.Manifest(), manifest.ConfinedEnv), name))
			continue
		}
		variables[name] = configured[name]
	}

	var env []string
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env
}
