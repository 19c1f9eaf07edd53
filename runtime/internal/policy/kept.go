package policy

import (
	"github.com/hermbox/hermbox/internal/kept"
	"github.com/hermbox/hermbox/internal/manifest"
)

// KeepsSecrets reports whether the host keeps tokens for a backend's sandboxes.
func (p *Policy) KeepsSecrets(backend string) bool { return p.keepingVariable(backend) != "" }

// KeptSecrets returns the tokens that the host keeps in a sandbox's directory for its plugin.
func (p *Policy) KeptSecrets(backend, dir string) []string {
	variable := p.keepingVariable(backend)
	if variable == "" {
		return nil
	}
	return kept.Load(dir, p.Getenv(variable)).Secrets
}

// ForSandbox returns a policy that also masks [Policy.KeptSecrets]. They are masked for no other
// sandbox, since a plugin's service chooses them, and could use them to hide any text.
func (p *Policy) ForSandbox(backend, dir string) *Policy {
	if !p.KeepsSecrets(backend) {
		return p
	}
	next := *p
	next.Secrets = p.Secrets.Following(func() []string { return p.KeptSecrets(backend, dir) })
	return &next
}

// keepingVariable names the credential that a backend's kept fields are encrypted with, if it has any.
func (p *Policy) keepingVariable(backend string) string {
	entry, err := p.Backends.Lookup(backend)
	if err != nil {
		return ""
	}
	origin, keeps := manifest.KeepingOrigin(entry.Manifest())
	if !keeps || origin.Credential == nil {
		return ""
	}
	return origin.Credential.Env
}
