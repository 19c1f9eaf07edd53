// Package uplink joins a network namespace that has no way out to a gateway process outside.
//
// [Open] runs inside. It makes a second namespace behind a veth pair, and routes everything there.
// Every IPv4 address is local to that namespace, and nothing leads on from it. The gateway asks for a
// listening socket there for each address and port that it allows, so the kernel refuses all else at
// once, no bytes pass through a relay, and the sandbox's own ports stay free for its own servers.
// Without a gateway nothing listens.
//
// The package also starts the gateway: at once ([StartGateway]), or when first needed ([StandBy]).
package uplink

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
)

// The two ends of the veth pair. The resolver listens on the outer one.
var (
	Resolver     = netip.AddrFrom4([4]byte{198, 18, 0, 1})
	innerAddress = netip.AddrFrom4([4]byte{198, 18, 0, 2})
)

// ResolvConf is the sandbox's /etc/resolv.conf. A lookup waits as long as it can, because a person may
// be asked about it. Without the search line, a refused name would be tried again in the machine's domain.
const ResolvConf = "nameserver 198.18.0.1\nsearch .\noptions timeout:30 attempts:5\n"

// GatewayName is first on the command line of a gateway, which is this program started again.
const GatewayName = "hermbox-gateway"

// Dir returns the folder that a sandbox's directory has for its network.
func Dir(sandboxDir string) string { return filepath.Join(sandboxDir, "network") }

// TrustDir returns the one part of [Dir] that commands may read.
func TrustDir(sandboxDir string) string { return filepath.Join(Dir(sandboxDir), "trust") }

// Names in [Dir].
const (
	socketName = "gateway"
	// waitingName exists while the socket has a stand-by behind it, and no gateway.
	waitingName = "waiting"
)

// A client's first byte says whether it needs a gateway. Both are white space to the JSON that follows.
const (
	startNow   = '\n'
	startLater = ' '
)

// IsWaiting reports whether the sandbox's gateway has yet to be started by [StandBy]. One that starts
// later has every connection that was made before this call, before it serves the sandbox.
func IsWaiting(sandboxDir string) bool {
	_, err := os.Lstat(filepath.Join(Dir(sandboxDir), waitingName))
	return err == nil
}

// Inherited is what a gateway is started with.
type Inherited struct {
	Listener *net.UnixListener
	Uplink   *Client
	// Clients connected before the gateway started, oldest first.
	Clients []*net.UnixConn
}
