package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/notice"
)

// NetworkSettings say which hosts commands may reach, and with which credentials.
type NetworkSettings struct {
	Rules egress.Rules
	// Set is true if somebody gave either key, even as an empty list.
	Set bool
	// Pinned is true if the administrator gave either.
	Pinned bool
	// Closed is true if nobody can allow a further host: the administrator has set the list, or has
	// turned the jail's network off.
	Closed bool
}

func readNetworkSettings(c *config.Config) NetworkSettings {
	credentials := c.Lists(config.KeyNetworkCredentials)
	n := NetworkSettings{
		Rules:  egress.Rules{Allow: parseRules(c.Strings(config.KeyNetworkAllow))},
		Set:    c.Chosen(config.KeyNetworkAllow) || len(credentials) > 0,
		Pinned: c.Pinned(config.KeyNetworkAllow) || c.Pinned(config.KeyNetworkCredentials) && len(credentials) > 0,
		Closed: c.Pinned(config.KeyNetworkAllow) || isJailNetworkPinnedOff(c),
	}
	for _, name := range slices.Sorted(maps.Keys(credentials)) {
		n.Rules.Credentials = append(n.Rules.Credentials, egress.Binding{
			Variable: name, Hosts: parseRules(credentials[name]),
		})
	}
	return n
}

func isJailNetworkPinnedOff(c *config.Config) bool {
	return c.Pinned(config.KeyJailNetwork) && !c.Bool(config.KeyJailNetwork)
}

// parseRules is for entries that have been checked already.
func parseRules(entries []string) (rules []egress.Rule) {
	for _, entry := range entries {
		if rule, err := egress.ParseRule(entry); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}

// CanGate reports whether a backend can leave its commands no way to the network but the gateway.
func CanGate(entry backend.Entry) bool {
	if entry.Origin != backend.Native {
		return entry.Manifest().Capabilities.Confined != nil
	}
	_, ok := entry.Backend.(backend.Gated)
	return ok
}

// CheckNetwork returns an error unless commands on the chosen backend may run under the network's rules.
func (c Choice) CheckNetwork(notices *notice.List) error {
	p, network := c.Policy, c.Policy.Settings.Network
	if !network.Set {
		return nil
	}
	if !CanGate(c.Backend) {
		return c.checkUngated(notices)
	}
	if c.Name == "jail" && isJailNetworkPinnedOff(p.Config) && !p.Config.Pinned(config.KeyNetworkAllow) {
		if err := p.checkNothingWidens(nil, config.KeyJailNetwork); err != nil {
			return err
		}
	}
	if p.Config.Pinned(config.KeyNetworkAllow) {
		if err := p.checkNothingWidens(network.Rules.Allow, config.KeyNetworkAllow); err != nil {
			return err
		}
	}
	for _, binding := range network.Rules.Credentials {
		if owner := p.ownerOfCredential(binding.Variable); owner != "" {
			return abi.Errorf(abi.NotConfigured, "%s names %s, which is or holds a credential of the backend %s",
				config.KeyNetworkCredentials, binding.Variable, owner).WithHint("give commands a token of their own")
		}
	}
	return nil
}

func (c Choice) checkUngated(notices *notice.List) error {
	const keys = config.KeyNetworkAllow + " or " + config.KeyNetworkCredentials
	switch {
	case c.Policy.Settings.Network.Pinned:
		return Refuse(abi.Errorf(abi.Denied, "%s cannot enforce %s, which your administrator has set", c.Name, keys).
			WithHint("use the jail or Docker"))
	case c.Name == c.Policy.Settings.SessionBackend:
		return abi.Errorf(abi.NotConfigured, "%s cannot enforce %s", c.Name, keys).
			WithHint("use the jail or Docker, or remove those settings with `hermbox config unset`")
	}
	notices.Addf("%s does not apply %s: commands have its own network, and no stand-ins", c.Name, keys)
	return nil
}

// checkNothingWidens refuses a host of the user's that the administrator's setting does not allow.
func (p *Policy) checkNothingWidens(allowed []egress.Rule, pin string) error {
	rules := p.Settings.Network.Rules
	if p.Config.Pinned(config.KeyNetworkCredentials) {
		rules.Credentials = nil
	}
	for _, rule := range rules.All() {
		if !slices.ContainsFunc(allowed, func(a egress.Rule) bool { return a.Covers(rule) }) {
			return Refuse(abi.Errorf(abi.Denied, "%s is not allowed by %s, which your administrator has set", rule,
				pin).
				WithHint("take it out of %s and %s", config.KeyNetworkAllow, config.KeyNetworkCredentials))
		}
	}
	return nil
}

// ownerOfCredential returns the backend that signs in with a variable, or with a part of its value.
func (p *Policy) ownerOfCredential(variable string) string {
	owners := map[string][]string{}
	for _, entry := range p.Backends.All() {
		owners[entry.Manifest().Name] = CredentialsOf(entry)
	}
	for name, i := range p.installed {
		_, owners[name] = i.withholds()
	}
	for _, owner := range slices.Sorted(maps.Keys(owners)) {
		for _, name := range owners[owner] {
			value := strings.TrimSpace(p.Getenv(name))
			if strings.EqualFold(name, variable) || value != "" && strings.Contains(p.Getenv(variable), value) {
				return owner
			}
		}
	}
	return ""
}

// AllowHost adds an entry to the user's terminal.network_allow.
func (p *Policy) AllowHost(entry string) error {
	if !p.Config.Pinned(config.KeyNetworkAllow) && p.Settings.Network.Closed {
		return Refuse(abi.Errorf(abi.Denied, "your administrator has turned the network off with %s",
			config.KeyJailNetwork).
			WithHint("ask them to set %s", config.KeyNetworkAllow))
	}
	// The file's list would take the place of one from a variable or an overlay.
	if p.Config.IsSetBelowFile(config.KeyNetworkAllow) {
		setting, _ := p.Config.Get(config.KeyNetworkAllow)
		return abi.Errorf(abi.NotConfigured, "%s comes from %s", config.KeyNetworkAllow, setting.Origin).
			WithHint("add the host there, or move the list to config.yaml")
	}
	return p.Config.Append(config.KeyNetworkAllow, entry)
}
