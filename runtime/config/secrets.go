package config

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/credential"
)

// Secrets returns the secrets that are written in settings, such as model.api_key, whether or
// not their layer wins. They are those that display masks, less any that read as ordinary words.
func (c *Config) Secrets() (secrets []string) {
	m := masker{catalog: c.catalog, found: func(secret string) {
		// Of "Bearer TOKEN", it is the token that turns up elsewhere.
		if scheme, token, _ := strings.Cut(secret, " "); slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(scheme)) {
			secret = token
		}
		if len(secret) >= minSecretLength && !strings.Contains(secret, "${") && !credential.ReadsAsWords(secret) {
			secrets = append(secrets, secret)
		}
	}}
	for _, s := range c.settings {
		for _, o := range s.offers {
			if o.layer != layerDefault {
				m.setting(s, o.value)
			}
		}
	}
	return secrets
}

// Assignments returns every value that the environment or a .env gives a variable, in force
// or not: a secret that has been overridden is still in its file.
func (c *Config) Assignments() []Variable {
	var all []Variable
	for _, e := range c.source.entries() {
		all = append(all, Variable{Name: e.Name, Value: e.Value})
	}
	for _, e := range slices.Concat(c.profileEnv, c.managed.env) {
		all = append(all, Variable{Name: e.Name, Value: e.Value, FromFile: true})
	}
	return append(all, c.projectEnv...)
}

// AssignmentsIn returns the variables of the .env in another launch directory, as it is now.
func (c *Config) AssignmentsIn(dir string) []Variable {
	other := Config{source: c.source, catalog: c.catalog, profile: c.profile, managed: c.managed}
	other.source.Dir = dir
	other.readProjectEnv()
	return other.projectEnv
}
