package ssh

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/builtin/ssh/internal/sshconfig"
	"github.com/hermbox/hermbox/internal/statefile"
)

// A route is the jump hosts, if any, and then the machine that runs commands.
type route []hop

// A hop is one machine, and all that decides how to connect to it.
type hop struct {
	alias, host, user string
	port              int
	// spelledHost is host before ssh made it canonical.
	spelledHost string

	proxyCommand string
	proxyEnv     []string

	// key is terminal.ssh_key, which unlike the identities must work.
	key                      string
	identities, certificates []string
	identitiesOnly           bool
	agent                    string

	hostKeyAlias                 string
	knownHosts, globalKnownHosts []string
	strict, hashHosts            bool

	connectTimeout, aliveInterval time.Duration
	aliveCount                    int

	// options are all that ssh reported, or nil if there is no configuration.
	options sshconfig.Options
}

func (h hop) address() string { return net.JoinHostPort(h.host, strconv.Itoa(h.port)) }

// String goes into the sandbox's id, so its form cannot change.
func (h hop) String() string {
	return h.user + "@" + net.JoinHostPort(h.spelledHost, strconv.Itoa(h.port))
}

// String includes the jump hosts, since a private address means another machine behind each.
func (r route) String() string {
	var names []string
	for _, h := range slices.Backward(r) {
		names = append(names, h.String())
	}
	return strings.Join(names, " via ")
}

// keyFiles returns the state of the files that say whom to trust, and as whom to sign in.
func (r route) keyFiles() (stamps []statefile.Stamp) {
	for _, h := range r {
		for _, path := range slices.Concat(h.knownHosts, h.globalKnownHosts, h.identities, h.certificates) {
			stamps = append(stamps, statefile.StampOf(path))
		}
		if h.key != "" {
			stamps = append(stamps, statefile.StampOf(h.key))
		}
	}
	return stamps
}
