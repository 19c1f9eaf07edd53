package config

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/credential"
)

// Secrets returns the secrets that are written in settings, such as model.api_key, whether or
// not their layer wins. They are those that display masks, less fillers such as "not-needed".
func (c *Config) Secrets() (secrets []string) {
	var current *setting
	m := masker{catalog: c.catalog, found: func(secret string) {
		// Of "Bearer TOKEN", it is the token that turns up elsewhere.
		scheme, token, _ := strings.Cut(secret, " ")
		if slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(scheme)) {
			secret = token
		}
		if len(secret) >= minSecretLength && !credential.IsPlaceholder(secret) && !current.isPlaceholder(secret) {
			secrets = append(secrets, secret)
		}
	}}
	for _, current = range c.settings {
		for _, o := range current.offers {
			if o.layer != layerDefault {
				m.setting(current, o.value)
			}
		}
	}
	return secrets
}

// isPlaceholder reports whether a value is a word or two where a local service wants no real secret.
// A passphrase is never one, and neither is a person's password, which is a key in small letters.
func (s *setting) isPlaceholder(value string) bool {
	return len(value) < credential.ShortestPassphrase && !strings.HasSuffix(s.name, "password") &&
		credential.ReadsAsWords(value)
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

// AssignmentsIn returns the variables of the project's files for another launch directory, as they are now.
func (c *Config) AssignmentsIn(dir string) []Variable {
	other := Config{source: c.source, catalog: c.catalog, profile: c.profile, managed: c.managed, listings: c.listings}
	other.source.Dir = dir
	other.readProjectEnv()
	other.readOtherEnvFiles()
	return other.projectEnv
}

func (c *Config) noteProjectEnv(entries []dotenv.Entry) {
	for _, e := range entries {
		c.projectEnv = append(c.projectEnv, Variable{Name: e.Name, Value: e.Value, FromProject: true})
	}
}
