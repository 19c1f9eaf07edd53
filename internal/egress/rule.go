package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// Localhost is the name for all of this machine's loopback.
const Localhost = "localhost"

// StandInRange holds the addresses that a sandbox is given for names.
var StandInRange = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, 0, 0}), 15)

// A Rule is one entry of a list of hosts: a name, the names below one, or an address, each on one
// port or on 80 and 443. Rules are comparable, and the zero value matches nothing.
type Rule struct {
	host     string // in the form that ParseHost gives
	wildcard bool
	port     int
}

// ParseRule reads an entry such as example.com, *.example.com, example.com:5432, 10.0.0.7 or
// [::1]:8080. Its error quotes the entry and says what to write instead.
func ParseRule(text string) (Rule, error) {
	rest, wildcard := strings.CutPrefix(text, "*.")
	host, port, err := parseHost(rest)
	if address, isAddress := addressOf(host); err == nil && isAddress {
		switch {
		case wildcard:
			err = errors.New("a wildcard goes before a name, not an address")
		case address.IsUnspecified() || address.IsMulticast():
			err = errors.New("that is not the address of one host")
		case StandInRange.Contains(address):
			err = fmt.Errorf("%s is kept for the sandbox's own use", StandInRange)
		}
	}
	if err == nil && wildcard && isLocalName(host) {
		err = errors.New("write localhost and a port")
	}
	if err != nil {
		return Rule{}, fmt.Errorf("%.100q is not a host: %w", text, err)
	}
	return Rule{host: host, wildcard: wildcard, port: port}, nil
}

// ParseHost reads a name or an address, with or without a port. The host comes back in lower-case
// ASCII with no final dot or brackets, and the port is zero if there is none.
func ParseHost(text string) (host string, port int, _ error) {
	host, port, err := parseHost(text)
	if err != nil {
		return "", 0, fmt.Errorf("%.100q is not a host: %w", text, err)
	}
	return host, port, nil
}

func parseHost(text string) (host string, port int, err error) {
	switch {
	case strings.ContainsAny(text, "/@"):
		return "", 0, errors.New("give only a name or one address and perhaps a port, such as example.com:8443")
	case strings.Contains(text, "*"):
		return "", 0, errors.New("a wildcard can only stand first, as in *.example.com")
	}
	host = text
	if name, digits, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || number == 0 {
			return "", 0, errors.New("a port is a number from 1 to 65535")
		}
		host, port = name, int(number)
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	if address, isAddress := addressOf(host); isAddress && address.Zone() == "" {
		return address.Unmap().String(), port, nil
	}
	if strings.HasPrefix(text, "[") {
		return "", 0, errors.New("brackets are for an IPv6 address with no zone")
	}
	host, err = parseName(host)
	return host, port, err
}

func parseName(text string) (string, error) {
	const maxName, maxLabel = 253, 63
	// Real names hold underscores and doubled hyphens, which the usual profile refuses.
	profile := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())
	name, err := profile.ToASCII(text)
	name = strings.TrimSuffix(name, ".")
	valid := err == nil && len(name) <= maxName
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			valid = false
		}
	}
	switch {
	case !valid:
		return "", errors.New("a name has letters, digits and hyphens between single dots, such as example.com")
	case isNumeric(name):
		return "", errors.New("write an address in the usual form, such as 10.0.0.7")
	}
	return name, nil
}

func addressOf(host string) (netip.Addr, bool) {
	address, err := netip.ParseAddr(host)
	return address, err == nil
}

func isLocalName(host string) bool {
	return host == Localhost || strings.HasSuffix(host, "."+Localhost)
}

// JoinHost is the inverse of [ParseHost].
func JoinHost(host string, port int) string {
	if port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// String returns the entry in its usual form.
func (r Rule) String() string {
	if r.wildcard {
		return "*." + JoinHost(r.host, r.port)
	}
	return JoinHost(r.host, r.port)
}

// MarshalText implements [encoding.TextMarshaler].
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRule(string(text))
	return err
}

// Host returns the name or the address, without a wildcard's star and dot.
func (r Rule) Host() string { return r.host }

// IsWildcard reports whether the rule is for the names below Host, at any depth, and not for Host.
func (r Rule) IsWildcard() bool { return r.wildcard }

// Ports returns the ports that the rule allows.
func (r Rule) Ports() []int {
	if r.port == 0 {
		return []int{80, 443}
	}
	return []int{r.port}
}

// Addresses returns the addresses that the rule lists as such, if it does.
func (r Rule) Addresses() []netip.Addr {
	if isLocalName(r.host) {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	if address, isAddress := addressOf(r.host); isAddress {
		return []netip.Addr{address}
	}
	return nil
}

// Matches reports whether the rule allows a host, as [ParseHost] gives it. Port zero means any port.
func (r Rule) Matches(host string, port int) bool {
	return r.allowsPort(port) && r.matchesHost(host)
}

func (r Rule) allowsPort(port int) bool {
	return port == 0 || port == r.port || r.port == 0 && (port == 80 || port == 443)
}

func (r Rule) matchesHost(host string) bool {
	switch {
	case r.wildcard:
		return strings.HasSuffix(host, "."+r.host)
	case isLocalName(r.host):
		return isLocalName(host) || host == "127.0.0.1" || host == "::1"
	case r.host == "127.0.0.1" || r.host == "::1":
		return isLocalName(host) || host == r.host
	}
	return host == r.host && host != ""
}

// Covers reports whether r allows all that other does.
func (r Rule) Covers(other Rule) bool {
	for _, port := range other.Ports() {
		if !r.allowsPort(port) {
			return false
		}
	}
	if r.wildcard || other.wildcard {
		// An exact name may lead to a private address, so no wildcard covers one.
		return r.wildcard && other.wildcard && r.matchesHost("."+other.host)
	}
	return r.matchesHost(other.host)
}
