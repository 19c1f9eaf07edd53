package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Rules say what a sandbox's commands may reach. The zero value allows nothing.
type Rules struct {
	Allow []Rule
	// Credentials allow their hosts too.
	Credentials []Binding
}

// A Binding names the hosts that the value of a variable is for.
type Binding struct {
	Variable string
	Hosts    []Rule
	// Plain has the value sent without TLS too. It is for a host that the user has named in an http:// URL.
	Plain bool `json:",omitempty"`
}

// All returns every rule, those of credentials last.
func (r Rules) All() []Rule {
	all := slices.Clone(r.Allow)
	for _, binding := range r.Credentials {
		all = append(all, binding.Hosts...)
	}
	return all
}

// IsEmpty reports whether nothing is allowed.
func (r Rules) IsEmpty() bool { return len(r.Allow) == 0 && len(r.Credentials) == 0 }

// A Verdict is what the rules say of a host and a port, before any name is resolved.
type Verdict struct {
	Allowed bool
	// Rule allows it. An exact one is preferred to a wildcard.
	Rule Rule
	// Credentials are the variables whose values are sent there, over TLS.
	Credentials []string
	// Reason is a clause such as "it is listed only on port 5432".
	Reason string
}

// Judge takes a host as [ParseHost] gives it. Port zero asks whether any port is allowed.
func (r Rules) Judge(host string, port int) (v Verdict) {
	for _, rule := range r.All() {
		if rule.Matches(host, port) && (!v.Allowed || v.Rule.wildcard && !rule.wildcard) {
			v.Allowed, v.Rule = true, rule
		}
	}
	for _, binding := range r.Credentials {
		if slices.ContainsFunc(binding.Hosts, func(rule Rule) bool { return rule.Matches(host, port) }) {
			v.Credentials = append(v.Credentials, binding.Variable)
		}
	}
	if v.Allowed {
		v.Reason = "it matches " + v.Rule.String()
		return v
	}
	switch ports := r.Ports(host); len(ports) {
	case 0:
		v.Reason = "it is not listed"
	case 1:
		v.Reason = fmt.Sprint("it is listed only on port ", ports[0])
	default:
		list := strings.Fields(strings.Trim(fmt.Sprint(ports), "[]"))
		last := len(list) - 1
		v.Reason = "it is listed only on ports " + strings.Join(list[:last], ", ") + " and " + list[last]
	}
	return v
}

// Ports returns the ports on which a host is allowed, in order.
func (r Rules) Ports(host string) (ports []int) {
	for _, rule := range r.All() {
		if rule.matchesHost(host) {
			ports = append(ports, rule.Ports()...)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Admit judges an address that a host was found to have, and returns nil if it may be dialled. own
// are this machine's addresses. The error is a clause, as [Verdict.Reason] is.
func (r Rules) Admit(host string, port int, address netip.Addr, own []netip.Addr) error {
	verdict := r.Judge(host, port)
	if !verdict.Allowed {
		return &AddressError{verdict.Reason, JoinHost(host, port)}
	}
	address = unwrap(address)
	if r.Judge(address.String(), port).Allowed {
		return nil
	}
	var kind string
	switch {
	case address.IsLoopback() || address.IsUnspecified() || slices.Contains(own, address):
		kind = "an address of this machine"
	case !address.IsGlobalUnicast() || slices.Contains(metadataAddresses, address.String()):
		kind = "a link-local or metadata address"
	case verdict.Rule.wildcard && !isPublic(address):
		return &AddressError{
			fmt.Sprintf("it leads to the private address %s, which %s does not allow", address, verdict.Rule),
			JoinHost(host, verdict.Rule.port),
		}
	default:
		return nil
	}
	return &AddressError{
		fmt.Sprintf("it leads to %s, %s, which is reached only when listed as such", address, kind),
		JoinHost(address.String(), verdict.Rule.port),
	}
}

// metadataAddresses are those of clouds' metadata services that are not link-local.
var metadataAddresses = []string{"100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd00:ec2::23",
	"fd20:ce::254"}

// An AddressError says why [Rules.Admit] refused.
type AddressError struct {
	Reason string
	// Entry would allow it.
	Entry string
}

func (e *AddressError) Error() string { return e.Reason }
