package docker

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/hermbox/hermbox/abi"
)

// addFlags applies flags of docker run. Each that is supported is understood, so that the
// plan knows of every way in which the container reaches this machine.
func (s *spec) addFlags(args []string) error {
	if len(args) == 0 {
		return nil
	}
	flags := s.flags()
	if err := flags.Parse(args); err != nil {
		return abi.Errorf(abi.NotConfigured, "%v", err).WithHint("docs/docker.md lists the flags that hermbox supports; give each word as an item of its own")
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%.80q is not a flag", flags.Arg(0))
	}
	return nil
}

func (s *spec) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("docker run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flag := func(name, short string, apply func(string) error) { flags.FuncP(name, short, "", apply) }

	flag("volume", "v", s.addVolume)
	flag("mount", "", s.addMount)
	flag("tmpfs", "", s.addTmpfs)
	flags.BoolVar(&s.Host.ReadonlyRootfs, "read-only", false, "")

	flags.StringVar((*string)(&s.Host.NetworkMode), "network", "", "")
	flags.StringVar((*string)(&s.Host.NetworkMode), "net", "", "")
	flag("publish", "p", s.publish)
	flag("add-host", "", s.addHost)
	flags.StringArrayVar(&s.Host.DNS, "dns", nil, "")
	flags.StringArrayVar(&s.Host.DNSSearch, "dns-search", nil, "")
	flags.StringVarP(&s.Config.Hostname, "hostname", "h", "", "")

	flag("env", "e", s.addEnv)
	flag("workdir", "w", s.setWorkdir)
	flags.StringVarP(&s.Config.User, "user", "u", "", "")
	flags.StringArrayVar(&s.Host.GroupAdd, "group-add", nil, "")
	flag("label", "l", s.addLabel)
	flags.StringVar(&s.Platform, "platform", "", "")
	flags.StringVar(&s.Host.Runtime, "runtime", "", "")

	flags.Int64Var(s.Host.PidsLimit, "pids-limit", defaultPidsLimit, "")
	flag("ulimit", "", s.addUlimit)
	flag("gpus", "", s.addGPUs)
	flag("device", "", s.addDevice)
	flag("cap-add", "", s.addCapability)
	flag("cap-drop", "", s.dropCapability)
	flag("security-opt", "", s.addSecurityOption)

	// A flag that overruled a key would make the displayed value a lie.
	flag("memory", "m", belongsIn("container_memory"))
	flag("cpus", "", belongsIn("container_cpu"))
	flag("storage-opt", "", belongsIn("container_disk"))
	flag("shm-size", "", belongsIn("docker_shm_size"))
	return flags
}

func belongsIn(key string) func(string) error {
	return func(string) error { return fmt.Errorf("set terminal.%s instead", key) }
}

func (s *spec) publish(text string) error {
	mappings, err := nat.ParsePortSpec(text)
	if s.Host.PortBindings == nil {
		s.Config.ExposedPorts, s.Host.PortBindings = nat.PortSet{}, nat.PortMap{}
	}
	for _, m := range mappings {
		s.Config.ExposedPorts[m.Port] = struct{}{}
		s.Host.PortBindings[m.Port] = append(s.Host.PortBindings[m.Port], m.Binding)
	}
	return err
}

func (s *spec) addHost(text string) error {
	s.Host.ExtraHosts = append(s.Host.ExtraHosts, strings.Replace(text, "=", ":", 1))
	return nil
}

func (s *spec) addEnv(text string) error {
	if name, value, hasValue := strings.Cut(text, "="); hasValue {
		s.plan.Env[name] = value
	} else {
		s.plan.Forward = append(s.plan.Forward, name)
	}
	return nil
}

func (s *spec) setWorkdir(dir string) error {
	if !path.IsAbs(dir) {
		return errors.New("it must be an absolute path")
	}
	s.plan.Dir, s.Config.WorkingDir = dir, dir // the engine creates it
	return nil
}

func (s *spec) addLabel(text string) error {
	name, value, _ := strings.Cut(text, "=")
	if strings.HasPrefix(name, labelPrefix) {
		return fmt.Errorf("labels that start with %q are hermbox's own", labelPrefix)
	}
	s.Config.Labels[name] = value
	return nil
}

func (s *spec) addUlimit(text string) error {
	limit, err := units.ParseUlimit(text)
	if err == nil {
		s.Host.Ulimits = append(s.Host.Ulimits, limit)
	}
	return err
}

func (s *spec) addGPUs(text string) error {
	request := container.DeviceRequest{Capabilities: [][]string{{"gpu"}}}
	if ids, ok := strings.CutPrefix(strings.Trim(text, `"`), "device="); ok {
		request.DeviceIDs = strings.Split(ids, ",")
	} else if text == "all" {
		request.Count = -1
	} else if request.Count, _ = strconv.Atoi(text); request.Count < 1 {
		return errors.New("it must be all, a count, or device=ID[,ID...]")
	}
	s.Host.DeviceRequests = append(s.Host.DeviceRequests, request)
	return nil
}

func (s *spec) addDevice(text string) error {
	parts := strings.Split(text, ":")
	device := container.DeviceMapping{PathOnHost: parts[0], PathInContainer: parts[0], CgroupPermissions: "rwm"}
	if len(parts) > 1 && path.IsAbs(parts[1]) {
		device.PathInContainer, parts = parts[1], parts[1:]
	}
	if !path.IsAbs(device.PathOnHost) || len(parts) > 2 {
		return errors.New("it must be PATH[:PATH][:PERMISSIONS]")
	} else if len(parts) == 2 {
		device.CgroupPermissions = parts[1]
	}
	s.Host.Devices, s.plan.Exposed = append(s.Host.Devices, device), true
	return nil
}

func capability(name string) string { return strings.TrimPrefix(strings.ToUpper(name), "CAP_") }

func (s *spec) addCapability(name string) error {
	s.Host.CapAdd, s.plan.Exposed = append(s.Host.CapAdd, capability(name)), true
	return nil
}

func (s *spec) dropCapability(name string) error {
	s.Host.CapDrop = append(s.Host.CapDrop, capability(name))
	return nil
}

func (s *spec) addSecurityOption(text string) error {
	name, value, _ := strings.Cut(text, "=")
	if name != "label" && name != "apparmor" && (name != "seccomp" || value != "unconfined") {
		return errors.New("only label=..., apparmor=... and seccomp=unconfined are supported")
	}
	s.Host.SecurityOpt, s.plan.Exposed = append(s.Host.SecurityOpt, text), true
	return nil
}
