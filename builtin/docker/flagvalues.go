package docker

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/platforms"
	"github.com/docker/docker/api/types/blkiodev"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"
)

// isShared reports whether a namespace is the machine's or another container's. Podman's
// ns:PATH joins one as container:NAME does.
func isShared[Mode ~string](mode Mode) bool {
	return mode == "host" || strings.Contains(string(mode), ":")
}

func addPair(pairs *map[string]string, text string) error {
	name, value, hasValue := strings.Cut(text, "=")
	if !hasValue {
		return errors.New("it must be NAME=VALUE")
	}
	if *pairs == nil {
		*pairs = map[string]string{}
	}
	(*pairs)[name] = value
	return nil
}

func addThrottle(devices *[]*blkiodev.ThrottleDevice, text string) error {
	device, size, _ := strings.Cut(text, ":")
	rate, err := units.RAMInBytes(size)
	if err != nil || !path.IsAbs(device) {
		return errors.New("it must be DEVICE:RATE")
	}
	*devices = append(*devices, &blkiodev.ThrottleDevice{Path: device, Rate: uint64(max(rate, 0))})
	return nil
}

func (s *spec) setCPUs(text string) error {
	count, err := strconv.ParseFloat(text, 64)
	if err != nil || !isProcessorCount(count) {
		return errors.New("it must be a number of processors, or 0 for no limit")
	}
	s.host.NanoCPUs = int64(count * 1e9)
	return nil
}

func (s *spec) setSwappiness(text string) error {
	percent, err := strconv.ParseInt(text, 10, 64)
	s.host.MemorySwappiness = &percent
	return err
}

func (s *spec) disableOOMKiller(text string) error {
	disable, err := strconv.ParseBool(text)
	s.host.OomKillDisable = &disable
	return err
}

func (s *spec) setPlatform(text string) error {
	s.platformName, s.platform = text, nil
	if text == "" {
		return nil
	}
	platform, err := platforms.Parse(text)
	if err != nil {
		return errors.New("it must be OS/ARCHITECTURE[/VARIANT]") // the library would quote its regular expression
	}
	s.platform = &platform
	return nil
}

func (s *spec) setPull(policy string) error {
	if !slices.Contains([]string{"always", "missing", "never"}, policy) {
		return errors.New("it must be always, missing or never")
	}
	s.pull = policy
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
	s.plan.Dir, s.config.WorkingDir = dir, dir // the engine creates it
	return nil
}

func (s *spec) addLabel(text string) error {
	name, value, _ := strings.Cut(text, "=")
	if strings.HasPrefix(name, labelPrefix) {
		return fmt.Errorf("labels that start with %q are hermbox's own", labelPrefix)
	}
	s.config.Labels[name] = value
	return nil
}

func (s *spec) addUlimit(text string) error {
	limit, err := units.ParseUlimit(text)
	if err == nil {
		s.host.Ulimits = append(s.host.Ulimits, limit)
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
	s.host.DeviceRequests = append(s.host.DeviceRequests, request)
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
	s.host.Devices, s.plan.Exposed = append(s.host.Devices, device), true
	return nil
}

func capability(name string) string { return strings.TrimPrefix(strings.ToUpper(name), "CAP_") }

func (s *spec) addCapability(name string) error {
	s.host.CapAdd, s.plan.Exposed = append(s.host.CapAdd, capability(name)), true
	return nil
}

func (s *spec) dropCapability(name string) error {
	s.host.CapDrop = append(s.host.CapDrop, capability(name))
	return nil
}

func (s *spec) addSecurityOption(text string) error {
	name, value := text, ""
	if i := strings.IndexAny(text, "=:"); i >= 0 {
		name, value = text[:i], text[i+1:]
	}
	if name == noNewPrivileges {
		on, err := strconv.ParseBool(cmp.Or(value, "true"))
		s.host.SecurityOpt = slices.DeleteFunc(s.host.SecurityOpt, func(option string) bool { return option == name })
		if on {
			s.host.SecurityOpt = append(s.host.SecurityOpt, name)
		}
		return err
	}
	s.plan.Exposed = true
	switch {
	case name == "seccomp" && value != "unconfined" && value != "builtin":
		return s.fromFile(s.addSeccompProfile)(value)
	case name == "systempaths" && value == "unconfined": // which the docker command translates
		s.host.MaskedPaths, s.host.ReadonlyPaths = []string{}, []string{}
	default:
		s.host.SecurityOpt = append(s.host.SecurityOpt, text)
	}
	return nil
}
