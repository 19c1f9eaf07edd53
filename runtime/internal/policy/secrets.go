package policy

import (
	"maps"
	"slices"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// gatherSecrets finds the secrets of a policy that has its configuration and its backends.
func (p *Policy) gatherSecrets() *secrets.Set {
	rules := secrets.Rules{
		Managed:     p.Config.Managed().Variables,
		Passthrough: p.Config.Strings(config.KeyEnvPassthrough),
		Bound:       slices.Collect(maps.Keys(p.Config.Lists(config.KeyNetworkCredentials))),
		Secrets:     p.Config.Secrets(),
	}
	for _, entry := range p.Backends.All() {
		if entry.Origin != backend.Installed {
			rules.Strip = append(rules.Strip, entry.Manifest().Flags.StripEnvKeys...)
			rules.Credentials = append(rules.Credentials, CredentialsOf(entry)...)
		}
	}
	for _, i := range p.installed { // even one with a fault
		strip, credentials := i.withholds()
		rules.Strip, rules.Credentials = append(rules.Strip, strip...), append(rules.Credentials, credentials...)
	}
	inForce := p.Config.Env()
	values := make(map[string]string, len(inForce))
	for _, v := range inForce {
		values[v.Name] = v.Value
	}
	for _, v := range secretVariables(p.Config.Assignments()) {
		if values[v.Name] != v.Value {
			rules.Unused = append(rules.Unused, v)
		}
	}
	return secrets.New(secretVariables(inForce), rules)
}

// SecretsWith also masks the secrets of the project in dir, wherever this process was launched.
func (p *Policy) SecretsWith(dir string) *secrets.Set {
	return p.Secrets.Masking(secretVariables(p.Config.AssignmentsIn(dir)))
}

func secretVariables(all []config.Variable) []secrets.Variable {
	variables := make([]secrets.Variable, len(all))
	for i, v := range all {
		variables[i] = secrets.Variable{Name: v.Name, Value: v.Value, FromFile: v.FromFile}
	}
	return variables
}

// CredentialsOf returns the variables that a backend signs in with. A native backend has
// no capabilities to name them in, and strips just those.
func CredentialsOf(entry backend.Entry) (names []string) {
	if entry.Origin != backend.Native {
		return manifest.Credentials(entry.Manifest())
	}
	for _, name := range entry.Manifest().Flags.StripEnvKeys {
		if credential.IsSecretName(name) {
			names = append(names, name)
		}
	}
	return names
}
