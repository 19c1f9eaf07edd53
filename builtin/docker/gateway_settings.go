package docker

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

const networkRules = "terminal.network_allow and terminal.network_credentials"

const (
	givesNetwork = "the gateway must be the container's only network"
	changesNames = "the gateway must answer for every name"
	mayEscape    = "commands could use it to get round the gateway"
)

// ungatedFlags have, for each flag that cannot go with the gateway, the reason.
var ungatedFlags = map[string]string{
	"network": givesNetwork, "net": givesNetwork, "link": givesNetwork, "network-alias": givesNetwork,
	"ip": givesNetwork, "ip6": givesNetwork, "mac-address": givesNetwork,
	"publish":     givesNetwork + "; `hermbox forward` opens a port",
	"publish-all": givesNetwork + "; `hermbox forward` opens a port",

	"dns": changesNames, "dns-search": changesNames, "dns-option": changesNames, "add-host": changesNames,

	"privileged": mayEscape, "pid": mayEscape, "volumes-from": mayEscape, "device-cgroup-rule": mayEscape,
	"annotation": mayEscape, "cap-add": mayEscape, "security-opt": mayEscape, "device": mayEscape,
	"runtime": "it may have a network stack of its own",
}

// harmlessCapabilities give no power over a namespace, the kernel or the helper.
var harmlessCapabilities = strings.Fields(`AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID IPC_LOCK KILL MKNOD
	NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT SYS_NICE`)

// isHarmless reports whether one of [ungatedFlags] can go with the gateway after all, for its value.
func isHarmless(flag, value string) bool {
	switch flag {
	case "privileged", "publish-all":
		return value == "false"
	case "cap-add":
		return slices.Contains(harmlessCapabilities, capability(value))
	case "security-opt":
		return strings.HasPrefix(value, noNewPrivileges) || strings.HasPrefix(value, "label")
	case "device": // graphics cards
		path, _, _ := strings.Cut(value, ":")
		path = filepath.ToSlash(filepath.Clean(path))
		return path == "/dev/kfd" || isBelow(path+"/", "/dev/dri") || strings.HasPrefix(path, "/dev/nvidia")
	case "runtime":
		return sharesKernel(value)
	}
	return false
}

// gate leaves the container no network of the engine's, and refuses the settings that would give it one.
func (s *spec) gate(sandbox backend.Sandbox) error {
	refuse := func(what, why string) error {
		return abi.Errorf(abi.NotConfigured, "%s cannot go with %s: %s", what, networkRules, why).
			WithHint("take out one or the other")
	}
	if !setting[bool](sandbox, "network") {
		return refuse("terminal.docker_network: false", "it allows no host at all")
	}
	for _, given := range s.shapingFlags {
		flag, value, _ := strings.Cut(strings.TrimPrefix(given, "--"), "=")
		if why, listed := ungatedFlags[flag]; listed && !isHarmless(flag, value) {
			return refuse(given+" in terminal.docker_extra_args", why)
		}
	}
	for _, target := range s.targets {
		if target == resolvConfPath || target == hostsPath || isBelow(target+"/", trustPath) {
			return refuse("a mount at "+target, "the gateway's own file goes there")
		}
	}
	for _, m := range s.plan.Mounts {
		if leadsOut(m.Host, sandbox) {
			return refuse("the mount of "+m.Host, mayEscape)
		}
	}
	s.host.NetworkMode = "none"
	return nil
}

// leadsOut reports whether a path of this machine is a socket, holds an engine's, or is part of the
// kernel's interface or of where services put their sockets.
func leadsOut(path string, sandbox backend.Sandbox) bool {
	if info, err := os.Stat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		return true
	}
	if paths.WithinAny(path, []string{"/proc", "/sys"}) {
		return true
	}
	held := append(usualSockets(sandbox.Host.Getenv), "/dev", "/run", sandbox.Host.Getenv("XDG_RUNTIME_DIR"))
	at, _ := findEndpoint(sandbox.Host.Getenv, sandbox.Profile.HasSandboxAt) // the caller reports a failure
	held = append(held, strings.TrimPrefix(at.address, "unix://"))
	return slices.ContainsFunc(held, func(other string) bool {
		_, err := os.Stat(other)
		return filepath.IsAbs(other) && err == nil && paths.Within(paths.Resolve(other), path)
	})
}
