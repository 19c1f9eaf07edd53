package confine

import (
	"context"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	sayGateway = "gateway" // from a client: access; fails if the jail can have no gateway
	sayUplink  = "uplink"  // from a supervisor: a socket to serve the uplink on
)

// StartGateway starts the sandbox's jail, whose supervisor starts the gateway whenever one is needed.
func (j *Jails) StartGateway(ctx context.Context, sandbox backend.Sandbox) error {
	supervisor, _, err := j.request(ctx, sandbox, message{verb: sayGateway, fields: accessFields(sandbox.Access)})
	if err == nil {
		supervisor.Close()
	}
	return err
}

// standByForGateway returns why the jail can have no gateway, if it cannot.
func (j *jail) standByForGateway(network bool) error {
	const cannot = "this jail cannot enforce terminal.network_allow and terminal.network_credentials"
	switch {
	case network:
		return abi.Errorf(abi.Invalid, "%s, because it has the whole network", cannot)
	case j.kind != Full:
		return abi.Errorf(abi.Unsupported, "%s, because it has no namespaces (%s)", cannot, j.why).
			WithHint("`hermbox doctor` says how to get a full jail; or use Docker, or unset them")
	}
	conn, keepersEnd, err := uplink.Pair()
	if err != nil {
		return err
	}
	_, err = j.ask(message{verb: sayUplink, files: []int{keepersEnd}})
	unix.Close(keepersEnd)
	if err == nil {
		err = uplink.StandBy(j.dir, conn)
	}
	if err != nil {
		conn.Close()
		return abi.Errorf(abi.Unsupported, "%s: %w", cannot, err).
			WithHint("the kernel needs its veth module; or use Docker, or unset them")
	}
	return nil
}

// openUplink must come before the stage, which hides /proc. A jail that has no uplink has no network.
func (k *keeper) openUplink() {
	if !k.network {
		k.uplink, k.noUplink = uplink.Open()
	}
}

func (k *keeper) serveUplink(request message) error {
	if k.noUplink != nil {
		return k.noUplink
	}
	if k.uplink == nil || len(request.files) != 1 {
		return errors.New("malformed request")
	}
	fd, err := duplicate(request.files[0])
	if err != nil {
		return err
	}
	gateway, err := linkFrom(fd)
	if err != nil {
		return err
	}
	go k.uplink.Serve(gateway.UnixConn)
	return nil
}

// rewriteResolvConf leads every lookup to the gateway.
func rewriteResolvConf(original string, access backend.Access) string {
	if access.Network {
		return original
	}
	return uplink.ResolvConf
}

// rewriteNsswitch keeps lookups from the host's own services, such as systemd-resolved. A jail cannot
// reach them, and glibc may not go on to DNS after them.
func rewriteNsswitch(original string, access backend.Access) string {
	if access.Network {
		return original
	}
	var kept strings.Builder
	for line := range strings.Lines(original) {
		if database, _, _ := strings.Cut(line, ":"); strings.TrimSpace(database) != "hosts" {
			kept.WriteString(line)
		}
	}
	return "hosts: files dns\n" + kept.String()
}
