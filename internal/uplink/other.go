//go:build !linux

package uplink

import (
	"net"
	"net/netip"
	"runtime"

	"github.com/hermbox/hermbox/abi"
)

var errNotLinux = abi.Errorf(abi.Unsupported, "the network gateway runs on Linux only, not on %s", runtime.GOOS).
	WithHint("unset terminal.network_allow and terminal.network_credentials")

// A Client has nothing to ask on this system.
type Client struct{}

// Listen returns an error.
func (*Client) Listen(netip.AddrPort) (*net.TCPListener, error) { return nil, errNotLinux }

// StartGateway returns an error.
func StartGateway(string, *net.UnixConn) error { return errNotLinux }

// Dial returns an error.
func Dial(string, bool, []byte) (*net.UnixConn, error) { return nil, errNotLinux }
