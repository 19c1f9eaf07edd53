package sandbox

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// CarriedByPlugin reports whether a plugin can read the commands and files that go to the target.
func (t Target) CarriedByPlugin() bool {
	capabilities := t.Backend.Manifest().Capabilities
	return t.Backend.Origin != backend.Native && capabilities.Confined == nil && capabilities.Process == nil
}

// CheckNoSecret refuses text that would show a plugin a secret.
func (t Target) CheckNoSecret(what, text string) error {
	if !t.CarriedByPlugin() || !t.Policy.Secrets.Contains(text) {
		return nil
	}
	return policy.Refuse(abi.Errorf(abi.Denied, "%s holds a secret, which the plugin %s could read", what, t.Name).
		WithHint("leave it out; a secret that the sandbox needs can be set there, or sent with `hermbox files put`"))
}

// stateHoldsSecret reports whether something that a command left in its shell is too secret to keep.
//
// A plugin can forge that state and see what comes back with the next command, which would
// confirm a guess. It has seen all of it already, so only its own credentials and tokens are left out.
func (t Target) stateHoldsSecret(text string) bool {
	if !t.CarriedByPlugin() {
		return t.Policy.Secrets.Contains(text)
	}
	for _, name := range policy.CredentialsOf(t.Backend) {
		if value := strings.TrimSpace(t.Policy.Getenv(name)); value != "" && strings.Contains(text, value) {
			return true
		}
	}
	isInText := func(token string) bool { return strings.Contains(text, token) }
	return slices.ContainsFunc(t.Policy.KeptSecrets(t.Name, t.Spec.Dir), isInText)
}
