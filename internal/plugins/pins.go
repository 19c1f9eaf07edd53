package plugins

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
	"github.com/hermbox/hermbox/internal/config"
)

// The names of the configuration keys that [Keys] declares.
const (
	KeyAllow            = "plugins.allow"
	KeyTrustedKeys      = "plugins.trusted_keys"
	KeyDenyCapabilities = "plugins.deny_capabilities"
)

// skipGuards can be denied like a capability. It is a request, so the plugin still loads.
const skipGuards = "skip_container_guards"

// Keys returns the configuration keys that [Pins] apply.
func Keys() []config.Key {
	return []config.Key{
		{
			Name: KeyAllow,
			Type: config.List,
			Help: "if set, the only installed plugins that may load, by name or SHA-256",
		},
		{
			Name: KeyTrustedKeys,
			Type: config.List,
			Help: "if set, minisign public keys, one of which must have signed an installed plugin",
		},
		{Name: KeyDenyCapabilities, Type: config.List, Help: "capabilities that no plugin may have"},
	}
}

// Pins are a configuration's limits on plugins.
type Pins struct {
	config               *config.Config
	allow, trusted, deny pin
}

// A pin that is set to an empty list is not the same as one that is not set.
type pin struct {
	config.Value
	set   bool
	items []string
}

// PinsOf returns the limits in c, whose schema must hold [Keys].
func PinsOf(c *config.Config) Pins {
	read := func(key string) pin {
		value, _ := c.Get(key)
		return pin{Value: value, set: value.Origin != "default", items: c.Strings(key)}
	}
	return Pins{config: c, allow: read(KeyAllow), trusted: read(KeyTrustedKeys), deny: read(KeyDenyCapabilities)}
}

// forManaged leaves out the user's own lists of what they may install.
func (p Pins) forManaged() Pins {
	if !p.allow.Pinned {
		p.allow = pin{}
	}
	if !p.trusted.Pinned {
		p.trusted = pin{}
	}
	return p
}

// of returns the pins that apply to a plugin, which may be nil.
func (p Pins) of(i *Installed) Pins {
	if i != nil && i.Managed {
		return p.forManaged()
	}
	return p
}

func (p pin) has(item string) bool {
	return slices.ContainsFunc(p.items, func(listed string) bool {
		return strings.EqualFold(strings.TrimSpace(listed), item)
	})
}

func (p pin) refuse(format string, args ...any) error {
	cause := abi.Errorf(abi.Denied, format, args...)
	refusal := abi.Errorf(abi.Denied, "%w (%s, from %s)", cause, p.Key, p.Origin)
	if p.Pinned {
		return refusal.WithHint("ask your administrator, who manages %s", p.Key)
	}
	return refusal.WithHint("change %s there", p.Key)
}

// denying returns the deny list of the strongest layer that holds item, since these add up.
func (p Pins) denying(item string) pin {
	found := p.deny
	for _, candidate := range p.config.Explain(KeyDenyCapabilities) {
		items, _ := candidate.Value.([]string)
		if candidate.Won && (pin{items: items}).has(item) {
			found.Origin, found.Pinned = candidate.Origin, strings.HasPrefix(candidate.Layer, "managed")
		}
	}
	return found
}

// CheckCapabilities refuses a plugin, bundled or installed, that has a denied capability.
func (p Pins) CheckCapabilities(m abi.Manifest) error {
	if !p.deny.set {
		return nil
	}
	var deniable []string
	for _, capability := range optionalCapabilities() {
		deniable = append(deniable, capability.Name)
		if capability.DeclaredIn(m.Capabilities) && p.deny.has(capability.Name) {
			return p.denying(capability.Name).refuse("the plugin %s needs the %s capability, which is denied",
				m.Name, capability.Name)
		}
	}
	// A misspelt denial must not pass for no denial.
	deniable = append(deniable, skipGuards)
	for _, item := range p.deny.items {
		if item = strings.ToLower(strings.TrimSpace(item)); !slices.Contains(deniable, item) {
			return p.denying(item).refuse("no plugin can load while %.40q is denied, since it is none of %s",
				item, strings.Join(deniable, ", "))
		}
	}
	if p.deny.Problem != "" {
		return p.deny.refuse("no plugin can load while the denied capabilities are not a list")
	}
	return nil
}

func optionalCapabilities() []hostfuncs.Capability {
	return slices.DeleteFunc(hostfuncs.Table(), func(c hostfuncs.Capability) bool {
		return c.DeclaredIn(abi.Capabilities{})
	})
}

// KeepGuards reports whether no plugin may skip approval.
func (p Pins) KeepGuards() bool {
	return p.deny.has(skipGuards) || p.config.Bool(config.KeyAskEverywhere)
}

// checkListed makes the checks that need no more than a plugin's record.
func (p Pins) checkListed(m abi.Manifest, digest string) error {
	if p.allow.set && !p.allow.has(m.Name) && !p.allow.has(digest) && !p.allow.has("sha256:"+digest) {
		return p.allow.refuse("the plugin %s is not among those allowed", m.Name)
	}
	return p.CheckCapabilities(m)
}

func (p Pins) checkSigner(name string, signer *Signer) error {
	if !p.trusted.set || signer != nil && signer.Trusted {
		return nil
	}
	for _, text := range p.trusted.items {
		if _, err := parseKey(text); err != nil {
			return p.trusted.refuse("the plugin %s is not signed by a trusted key, and %w", name, err)
		}
	}
	if signer == nil {
		return p.trusted.refuse("the plugin %s is not signed, and must be", name)
	}
	return p.trusted.refuse("the plugin %s is signed by the key %s, which is not trusted",
		name, cmp.Or(signer.Key, signer.ID))
}

// admit makes every check, and returns the signer. keys may have signed, but are not trusted.
func (p Pins) admit(f *File, keys ...string) (*Signer, error) {
	signer, signatureErr := f.signer(p.trusted.items, keys...)
	if err := p.checkListed(f.manifest, f.digest); err != nil {
		return signer, err
	}
	if signatureErr != nil {
		return signer, signatureErr
	}
	return signer, p.checkSigner(f.manifest.Name, signer)
}
