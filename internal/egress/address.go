package egress

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/abi"
)

// A Destination is a host that a plugin's manifest allows.
type Destination struct {
	Scheme, Host string
	// Named says that the operator's own setting gave the host, and not the manifest.
	Named bool
}

// literal returns the address that the host spells out, if it does.
func (d Destination) literal() (netip.Addr, bool) {
	if name := strings.TrimSuffix(d.Host, "."); name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return netip.IPv6Loopback(), true
	}
	address, err := netip.ParseAddr(d.Host)
	return address.Unmap(), err == nil
}

// check judges what can be known before the name is resolved.
func (d Destination) check() error {
	address, isLiteral := d.literal()
	switch {
	case isLiteral:
		return d.admit(address)
	case d.Scheme != "https":
		return errCleartext(d.Host)
	case isNumeric(d.Host):
		return abi.Errorf(abi.Denied, "%s is neither a name nor an address in the usual form", d.Host)
	}
	return nil
}

// isNumeric finds hosts such as 0x7f.1, which a proxy might take for an address.
func isNumeric(host string) bool {
	host = strings.TrimSuffix(host, ".")
	last := host[strings.LastIndexByte(host, '.')+1:]
	return strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
}

// admit judges an address that is about to be dialled. Whoever runs a name's DNS can
// change its answer at any time, so no earlier lookup is relied on.
func (d Destination) admit(address netip.Addr) error {
	address = unwrap(address)
	literal, isLiteral := d.literal()
	switch {
	case d.Scheme != "https" && (!d.Named || !address.IsLoopback()):
		return errCleartext(d.Host)
	case isPublic(address):
		return nil
	case !d.Named:
		return abi.Errorf(abi.Denied, "%s leads to %s, which is not a public address", d.Host, address).
			WithHint("a plugin reaches one only through a URL that you have set yourself")
	case address.IsLinkLocalUnicast() && (!isLiteral || unwrap(literal) != address):
		// A cloud's metadata service lives there.
		return abi.Errorf(abi.Denied, "%s leads to the link-local address %s", d.Host, address).
			WithHint("if that is meant, set the address itself")
	}
	return nil
}

func errCleartext(host string) error {
	return abi.Errorf(abi.Denied, "a request to %s would not be encrypted", host).
		WithHint("use https; http is only for a loopback URL that you have set yourself")
}

// unwrap returns the IPv4 address that an IPv6 one stands for, if any.
func unwrap(address netip.Addr) netip.Addr {
	address = address.Unmap().WithZone("")
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64
		b := address.As16()
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return address
}

func isPublic(address netip.Addr) bool {
	return address.IsGlobalUnicast() && !address.IsPrivate() &&
		!slices.ContainsFunc(nonPublicRanges(), func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// nonPublicRanges holds the ranges that package netip counts as global, and the internet does not.
var nonPublicRanges = sync.OnceValue(func() (prefixes []netip.Prefix) {
	for text := range strings.FieldsSeq(`0.0.0.0/8 100.64.0.0/10 168.63.129.16/32 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4
		::/96 64:ff9b:1::/48 2001::/32 2002::/16 fec0::/10`) {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
})
