package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/manifest"
)

// HasGateway reports whether the gateway is all of the network that commands have.
func (t Target) HasGateway() bool {
	return t.Spec.Gated || t.Location == Jail && !t.Spec.Access.Network
}

// DescribeNetwork returns a clause that says what commands may reach, or "" if that is the backend's affair.
func (t Target) DescribeNetwork() string {
	switch {
	case t.Location == Jail && t.Spec.Access.Network:
		return "any host, and this machine's own ports"
	case !t.HasGateway():
		return ""
	}
	rules := t.Policy.Settings.Network.Rules
	if rules.IsEmpty() {
		return "no host"
	}
	var hosts, variables []string
	for _, rule := range rules.All() {
		if !slices.Contains(hosts, rule.String()) {
			hosts = append(hosts, rule.String())
		}
	}
	for _, binding := range rules.Credentials {
		variables = append(variables, "$"+binding.Variable)
	}
	text := "only " + strings.Join(hosts, ", ")
	if len(variables) > 0 {
		text += "; hermbox puts the real value of " + strings.Join(variables, " and ") + " into HTTPS requests"
	}
	return text
}

// GrantedHosts returns the rules that people have allowed for the sandbox's sessions.
func (m *Manager) GrantedHosts(t Target) (rules []egress.Rule, _ error) {
	if !t.HasGateway() || t.Policy.Settings.Network.Closed {
		return nil, nil
	}
	hosts, err := m.Store.GrantedHosts(t.Record.ID)
	for _, host := range hosts {
		if rule, err := egress.ParseRule(host); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules, err
}

// WhyHost says whether commands may reach a host, as [egress.ParseHost] gives it. Port zero
// means the usual ones. It resolves no name.
func (m *Manager) WhyHost(t Target, host string, port int) (allowed bool, reason string, _ error) {
	if !t.HasGateway() {
		return t.whyHostWithoutGateway()
	}
	rules := t.Policy.Settings.Network.Rules
	verdict := rules.Judge(host, port)
	if !verdict.Allowed {
		granted, err := m.GrantedHosts(t)
		if err != nil {
			return false, "", err
		}
		if (egress.Rules{Allow: granted}).Judge(host, port).Allowed {
			return true, "a person allowed it for a session", nil
		}
	}
	switch {
	case len(verdict.Credentials) > 0:
		return true, verdict.Reason + ", and gets the real value of " + strings.Join(verdict.Credentials, " and "), nil
	case verdict.Allowed:
		return true, verdict.Reason + " in " + config.KeyNetworkAllow, nil
	case t.Policy.Settings.Network.Closed:
		return false, verdict.Reason + ", and only the administrator can add it to " + config.KeyNetworkAllow, nil
	}
	return false, fmt.Sprintf("%s in %s; `hermbox network allow %s` adds it",
		verdict.Reason, config.KeyNetworkAllow, egress.JoinHost(host, port)), nil
}

func (t Target) whyHostWithoutGateway() (allowed bool, reason string, _ error) {
	switch {
	case t.Location == Jail:
		return true, t.Backend.Manifest().Key(manifest.ConfinedNetwork) + " allows every host", nil
	case t.Spec.Settings["network"] == false:
		return false, t.Backend.Manifest().Key("network") + " is off", nil
	}
	return true, "hermbox does not limit the network of " + t.Name + ", though the sandbox's own may", nil
}
