package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A container behind the gateway has the engine's network "none". A helper links that to the gateway, and
// these paths, which are mounted read-only from the sandbox's directory, send its programs there.
const (
	resolvConfPath = "/etc/resolv.conf"
	// hostsPath is replaced because Podman copies this machine's, whose names must go to the resolver.
	hostsPath = "/etc/hosts"
	// trustPath is in a tmpfs, so that nothing is left of it when the rules are turned off.
	trustPath = "/run/hermbox-trust"
)

// TrustDir implements [backend.Gated].
func (*docker) TrustDir(backend.Sandbox) string { return trustPath }

// StartGateway implements [backend.Gated].
func (d *docker) StartGateway(ctx context.Context, sandbox backend.Sandbox) error {
	e, err := d.engine(sandbox)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := e.running(ctx, sandbox.ID, sandbox.State)
	if err != nil {
		return err
	}
	if !found.HostConfig.NetworkMode.IsNone() {
		return explainNoGateway(errNoHelper("the container has the network %s", found.HostConfig.NetworkMode))
	}
	helper, err := e.startHelper(ctx, sandbox, gatewayHelper)
	if err != nil && e.stopReason(ctx, found.ID) != "" {
		return errGone()
	}
	if err != nil {
		return explainNoGateway(err)
	}
	return uplink.StartGateway(sandbox.Dir, helper)
}

// explainNoGateway improves on an error that says why there can be no helper.
func explainNoGateway(err error) error {
	if err == nil || abi.AsError(err).Kind != abi.Unsupported {
		return err
	}
	return abi.Errorf(abi.Unsupported, "%s cannot be enforced in a container: %w", networkRules, err).
		WithHint("use the jail, or an engine on this machine that sees hermbox's files; or unset them")
}

// checkGateable refuses an engine on which the sandbox could have no gateway.
func (e *engine) checkGateable(ctx context.Context, sandbox backend.Sandbox) error {
	if !sandbox.Gated {
		return nil
	}
	if strings.Contains(sandbox.Dir[len(filepath.VolumeName(sandbox.Dir)):], ":") {
		return explainNoGateway(errNoHelper("the engine cannot mount %s, which has a colon in it", sandbox.Dir))
	}
	return explainNoGateway(e.checkLocal(ctx))
}

func ownFile(sandboxDir, target string) string {
	return filepath.Join(uplink.Dir(sandboxDir), "container-"+filepath.Base(target))
}

// mountGatewayFiles completes the spec of one container.
func (s *spec) mountGatewayFiles(sandbox backend.Sandbox) {
	if !sandbox.Gated {
		return
	}
	const options = ":ro,z" // with z, SELinux lets the container read them
	s.host.Binds = append(slices.Clone(s.host.Binds),
		ownFile(sandbox.Dir, resolvConfPath)+":"+resolvConfPath+options,
		ownFile(sandbox.Dir, hostsPath)+":"+hostsPath+options,
		uplink.TrustDir(sandbox.Dir)+":"+trustPath+options)
}

// writeGatewayFiles must come before a container is created, or the engine would make folders in their
// place. The container's host name, if it is known, spares the resolver a question that it would refuse.
func writeGatewayFiles(sandbox backend.Sandbox, hostname string) error {
	if !sandbox.Gated {
		return nil
	}
	trust := uplink.TrustDir(sandbox.Dir)
	if err := errors.Join(os.MkdirAll(trust, 0o700), os.Chmod(trust, 0o755)); err != nil {
		return err
	}
	hosts := "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
	if hostname != "" {
		hosts += fmt.Sprintf("127.0.1.1\t%s\n", hostname)
	}
	// In place, since a running container has the files themselves mounted.
	for target, text := range map[string]string{resolvConfPath: uplink.ResolvConf, hostsPath: hosts} {
		file := ownFile(sandbox.Dir, target)
		if old, _ := os.ReadFile(file); string(old) == text { // one that cannot be read is written
			continue
		}
		if err := errors.Join(os.WriteFile(file, []byte(text), 0o644), os.Chmod(file, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// nameContainer puts a container's host name in its hosts file.
func (c *creation) nameContainer(ctx context.Context, id string) error {
	if !c.sandbox.Gated {
		return nil
	}
	found, err := c.engine.find(ctx, c.sandbox.ID, id)
	if err != nil || found == nil {
		return err
	}
	return writeGatewayFiles(c.sandbox, found.Config.Hostname)
}
