package runtime

import (
	"bytes"
	"context"
	"io"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// Mask is what output shows in place of a secret.
const Mask = secrets.Mask

// MaskedNotice goes with output that masking has changed.
const MaskedNotice = "a secret in the output was replaced with " + Mask + ", so do not save the output as a copy of the original"

// newKeeper gathers the secrets of a policy that has its configuration and its backends.
func (p *policy) newKeeper() *secrets.Keeper {
	rules := secrets.Rules{
		Managed:     p.config.Managed().Variables,
		Passthrough: p.config.Strings("terminal.env_passthrough"),
		Secrets:     p.config.Secrets(),
	}
	for _, entry := range p.backends.All() {
		if entry.Origin != backend.Installed {
			rules.Strip = append(rules.Strip, entry.Manifest().Flags.StripEnvKeys...)
			rules.Credentials = append(rules.Credentials, credentialsOf(entry)...)
		}
	}
	for _, i := range p.installed { // even one with a fault
		strip, credentials := i.withholds()
		rules.Strip, rules.Credentials = append(rules.Strip, strip...), append(rules.Credentials, credentials...)
	}
	inForce := p.config.Env()
	values := make(map[string]string, len(inForce))
	for _, v := range inForce {
		values[v.Name] = v.Value
	}
	for _, v := range keeperVariables(p.config.Assignments()) {
		if values[v.Name] != v.Value {
			rules.Unused = append(rules.Unused, v)
		}
	}
	return secrets.New(keeperVariables(inForce), rules)
}

func keeperVariables(all []config.Variable) []secrets.Variable {
	variables := make([]secrets.Variable, len(all))
	for i, v := range all {
		variables[i] = secrets.Variable{Name: v.Name, Value: v.Value, FromFile: v.FromFile}
	}
	return variables
}

// credentialsOf returns the variables that a backend signs in with. A native backend has
// no capabilities to name them in, and strips just those.
func credentialsOf(entry backend.Entry) (names []string) {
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

// forRecord masks text that is to be stored, which may hold a secret that is not yet known.
func (p *policy) forRecord(text string) string {
	const longest = 16 << 10 // no record keeps as much
	text = p.secrets.Redact(text)
	return credential.MaskShapes(text[:min(len(text), longest)], Mask)
}

// carriedByPlugin reports whether a plugin can read the commands and files that go to the target.
func (t *target) carriedByPlugin() bool {
	capabilities := t.backend.Manifest().Capabilities
	return t.backend.Origin != backend.Native && capabilities.Confined == nil && capabilities.Process == nil
}

// checkNoSecret refuses text that would show a plugin a secret.
func (t *target) checkNoSecret(what, text string) error {
	if !t.carriedByPlugin() || !t.secrets.Contains(text) {
		return nil
	}
	return refusal{abi.Errorf(abi.Denied, "%s holds a secret, which the plugin %s could read", what, t.name).
		WithHint("leave it out; a secret that the sandbox needs can be set there, or sent with `hermbox files put`")}
}

// fileHoldsSecret looks through an entry of a folder on this machine, and at its name.
func (c *courier) fileHoldsSecret(dir string, e transfer.Entry) bool {
	if c.secrets.Contains(e.Path + "\x00" + e.Link) {
		return true
	}
	if !e.Mode.IsRegular() {
		return false
	}
	found, _ := c.secrets.FoundIn(func(w io.Writer) error { return c.host.ReadIn(dir)(e, w) }) // sending it fails too
	return found
}

// stateHoldsSecret reports whether something that a command left in its shell is too secret to keep.
//
// A plugin can forge that state and see what comes back with the next command, which would
// confirm a guess. It has seen all of it already, so only its own credentials are left out.
func (t *target) stateHoldsSecret(text string) bool {
	if !t.carriedByPlugin() {
		return t.secrets.Contains(text)
	}
	for _, name := range credentialsOf(t.backend) {
		if value := strings.TrimSpace(t.getenv(name)); value != "" && strings.Contains(text, value) {
			return true
		}
	}
	return false
}

// Redact masks known secrets, as in a command's output. It is for text that reaches a
// model in another way, such as a file's.
func (r *Runtime) Redact(text string) (string, error) {
	p, err := r.current()
	if err != nil {
		return "", err
	}
	return p.secrets.Redact(text), nil
}

// RestoreSecrets prepares new content for a file that a model has seen masked. Each line with
// a [Mask] that is as it was shown gets its secret back from the file. Any other mask is an
// error, unless the file holds no secret. The result is for [Session.WriteFile], not for the model.
func (s *Session) RestoreSecrets(ctx context.Context, name, content string, options FileOptions) (string, error) {
	if !strings.Contains(content, Mask) {
		return content, nil
	}
	err := s.withFiles(ctx, options, func(ctx context.Context, c *courier) error {
		file, err := c.lookForWriting(ctx, name)
		if err != nil || file.Missing || !file.Mode.IsRegular() {
			return err
		}
		if err := c.expect(file.Path, file.Size); err != nil {
			return err
		}
		var original bytes.Buffer
		if err := c.sandbox.Read(ctx, file, &original); err != nil {
			return err
		}
		if content, err = c.secrets.Restore(original.String(), content); err != nil {
			return abi.Errorf(abi.Invalid, "%q was not written: %v", name, err).
				WithHint("leave masked lines as they were shown, or change the file in place with a command such as sed")
		}
		return nil
	})
	return content, err
}
