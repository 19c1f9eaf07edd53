package docker

import (
	"fmt"
	"io"
	"slices"

	"github.com/docker/docker/api/types/blkiodev"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
)

// inPlaceFlags need no new container when they change.
var inPlaceFlags = []string{"env", "env-file", "memory", "cpus"}

// overridingFlags take the place of a key.
var overridingFlags = map[string]string{
	"memory":      config.KeyContainerMemory,
	"memory-swap": config.KeyContainerMemory,
	"cpus":        config.KeyContainerCPU,
	"cpu-quota":   config.KeyContainerCPU,
	"cpu-period":  config.KeyContainerCPU,
	"storage-opt": config.KeyContainerDisk,
	"shm-size":    "terminal.docker_shm_size",
}

// refusedFlags cannot be honoured.
var refusedFlags = map[string]string{
	"name":       "hermbox finds a container by the name that it gave",
	"entrypoint": "the container's first process is hermbox's; start yours with `hermbox exec --background`",
	"rm": "every idle stop would destroy the container's files; " +
		"see terminal.docker_persist_across_processes",
	"cidfile":        "the container changes with the settings; `hermbox sessions` names it",
	"use-api-socket": "mount the engine's socket with --volume instead",
}

// addFlags applies flags of docker run. Each is understood, so that the plan knows of every way
// in which the container reaches this machine.
func (s *spec) addFlags(args []string) error {
	if len(args) == 0 {
		return nil
	}
	flags := s.flags()
	var refusal error // since the parser would flatten it to text
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if reason, refused := refusedFlags[flag.Name]; refused {
			refusal = abi.Errorf(abi.NotConfigured, "--%s cannot be honoured", flag.Name).
				WithHint("take it out: %s", reason)
			return refusal
		}
		if key, overrides := overridingFlags[flag.Name]; overrides {
			s.plan.Overrides[key] = "--" + flag.Name + " in terminal.docker_extra_args"
		}
		if !slices.Contains(inPlaceFlags, flag.Name) {
			s.shapingFlags = append(s.shapingFlags, "--"+flag.Name+"="+value)
		}
		return flags.Set(flag.Name, value)
	})
	switch {
	case refusal != nil:
		return refusal
	case err != nil:
		return abi.Errorf(abi.NotConfigured, "%w", err).
			WithHint("docs/docker.md lists the flags that hermbox supports; give each word as an item of its own")
	case flags.NArg() > 0:
		return fmt.Errorf("%.80q is not a flag", flags.Arg(0))
	}
	s.reconcileLimits(flags.Changed)
	h := s.host
	s.plan.Exposed = s.plan.Exposed || h.Privileged || len(h.VolumesFrom) > 0 || len(h.DeviceCgroupRules) > 0 ||
		h.VolumeDriver != "" || len(h.Annotations) > 0 ||
		isShared(h.PidMode) || isShared(h.IpcMode) || isShared(h.UTSMode) || isShared(h.CgroupnsMode) ||
		h.UsernsMode.IsHost()
	return nil
}

// reconcileLimits makes the limits that flags have set agree with those from keys.
func (s *spec) reconcileLimits(given func(flag string) bool) {
	r := &s.host.Resources
	if !given("memory-swap") {
		r.MemorySwap = r.Memory
	}
	if (given("cpu-quota") || given("cpu-period")) && !given("cpus") {
		r.NanoCPUs = 0
	}
	if r.CPUQuota > 0 && r.CPUPeriod == 0 {
		r.CPUPeriod = 100_000 // the kernel's own, which only some engines would report
	}
}

// A flagSet has the flags of docker run.
type flagSet struct{ *pflag.FlagSet }

func (f flagSet) add(name, short string, apply func(string) error) { f.FuncP(name, short, "", apply) }

func (f flagSet) addSize(name, short string, to *int64) {
	f.add(name, short, func(text string) (err error) {
		if text == "-1" { // no limit, where the engine allows that
			*to = -1
		} else {
			*to, err = units.RAMInBytes(text)
		}
		return err
	})
}

func (f flagSet) addPairs(name string, to *map[string]string) {
	f.add(name, "", func(text string) error { return addPair(to, text) })
}

func (f flagSet) addThrottle(name string, to *[]*blkiodev.ThrottleDevice) {
	f.add(name, "", func(text string) error { return addThrottle(to, text) })
}

func (s *spec) flags() flagSet {
	f := flagSet{pflag.NewFlagSet("docker run", pflag.ContinueOnError)}
	f.SetOutput(io.Discard)
	s.fileFlags(f)
	s.networkFlags(f)
	s.commandFlags(f)
	s.limitFlags(f)
	s.privilegeFlags(f)
	s.engineFlags(f)
	for name := range refusedFlags {
		f.Bool(name, false, "")
	}
	return f
}

func (s *spec) fileFlags(f flagSet) {
	f.add("volume", "v", s.addVolume)
	f.add("mount", "", s.addMount)
	f.add("tmpfs", "", s.addTmpfs)
	f.StringArrayVar(&s.host.VolumesFrom, "volumes-from", nil, "")
	f.StringVar(&s.host.VolumeDriver, "volume-driver", "", "")
	f.BoolVar(&s.host.ReadonlyRootfs, "read-only", false, "")
}

func (s *spec) networkFlags(f flagSet) {
	f.add("network", "", s.addNetwork)
	f.add("net", "", s.addNetwork)
	f.add("publish", "p", s.publish)
	f.BoolVarP(&s.host.PublishAllPorts, "publish-all", "P", false, "")
	f.add("expose", "", s.expose)
	f.add("add-host", "", s.addHost)
	f.StringArrayVar(&s.host.Links, "link", nil, "")
	f.StringArrayVar(&s.host.DNS, "dns", nil, "")
	f.StringArrayVar(&s.host.DNSSearch, "dns-search", nil, "")
	f.StringArrayVar(&s.host.DNSOptions, "dns-option", nil, "")
	f.StringVarP(&s.config.Hostname, "hostname", "h", "", "")
	f.StringVar(&s.config.Domainname, "domainname", "", "")
	f.StringArrayVar(&s.attachment.aliases, "network-alias", nil, "")
	f.StringVar(&s.attachment.addresses.IPv4Address, "ip", "", "")
	f.StringVar(&s.attachment.addresses.IPv6Address, "ip6", "", "")
	f.StringVar(&s.attachment.mac, "mac-address", "", "")
}

func (s *spec) commandFlags(f flagSet) {
	f.add("env", "e", s.addEnv)
	f.add("env-file", "", s.fromFile(s.addEnvFile))
	f.add("workdir", "w", s.setWorkdir)
	f.StringVarP(&s.config.User, "user", "u", "", "")
	f.StringArrayVar(&s.host.GroupAdd, "group-add", nil, "")
	f.BoolVar(s.host.Init, "init", *s.host.Init, "")
}

func (s *spec) limitFlags(f flagSet) {
	r := &s.host.Resources
	f.addSize("memory", "m", &r.Memory)
	f.addSize("memory-swap", "", &r.MemorySwap)
	f.addSize("memory-reservation", "", &r.MemoryReservation)
	f.add("memory-swappiness", "", s.setSwappiness)
	f.BoolFunc("oom-kill-disable", "", s.disableOOMKiller)
	f.IntVar(&s.host.OomScoreAdj, "oom-score-adj", 0, "")
	f.addSize("shm-size", "", &s.host.ShmSize)
	f.add("cpus", "", s.setCPUs)
	f.Int64Var(&r.CPUQuota, "cpu-quota", 0, "")
	f.Int64Var(&r.CPUPeriod, "cpu-period", 0, "")
	f.Int64VarP(&r.CPUShares, "cpu-shares", "c", 0, "")
	f.StringVar(&r.CpusetCpus, "cpuset-cpus", "", "")
	f.StringVar(&r.CpusetMems, "cpuset-mems", "", "")
	f.addPairs("storage-opt", &s.host.StorageOpt)
	f.Uint16Var(&r.BlkioWeight, "blkio-weight", 0, "")
	f.addThrottle("device-read-bps", &r.BlkioDeviceReadBps)
	f.addThrottle("device-write-bps", &r.BlkioDeviceWriteBps)
	f.addThrottle("device-read-iops", &r.BlkioDeviceReadIOps)
	f.addThrottle("device-write-iops", &r.BlkioDeviceWriteIOps)
	f.Int64Var(r.PidsLimit, "pids-limit", defaultPidsLimit, "")
	f.add("ulimit", "", s.addUlimit)
	f.StringVar(&r.CgroupParent, "cgroup-parent", "", "")
}

func (s *spec) privilegeFlags(f flagSet) {
	f.BoolVar(&s.host.Privileged, "privileged", false, "")
	f.add("cap-add", "", s.addCapability)
	f.add("cap-drop", "", s.dropCapability)
	f.add("security-opt", "", s.addSecurityOption)
	f.addPairs("sysctl", &s.host.Sysctls)
	f.add("gpus", "", s.addGPUs)
	f.add("device", "", s.addDevice)
	f.StringArrayVar(&s.host.DeviceCgroupRules, "device-cgroup-rule", nil, "")
	f.StringVar((*string)(&s.host.PidMode), "pid", "", "")
	f.StringVar((*string)(&s.host.IpcMode), "ipc", "", "")
	f.StringVar((*string)(&s.host.UTSMode), "uts", "", "")
	f.StringVar((*string)(&s.host.UsernsMode), "userns", "", "")
	f.StringVar((*string)(&s.host.CgroupnsMode), "cgroupns", "", "")
}

func (s *spec) engineFlags(f flagSet) {
	f.add("platform", "", s.setPlatform)
	f.add("pull", "", s.setPull)
	f.StringVar(&s.host.Runtime, "runtime", "", "")
	f.add("label", "l", s.addLabel)
	f.add("label-file", "", s.fromFile(s.addLabelFile))
	f.addPairs("annotation", &s.host.Annotations)
	f.StringVar(&s.host.LogConfig.Type, "log-driver", "", "")
	f.addPairs("log-opt", &s.host.LogConfig.Config)

	health := s.config.Healthcheck
	f.add("health-cmd", "", func(command string) error {
		health.Test = []string{"CMD-SHELL", command}
		return nil
	})
	f.DurationVar(&health.Interval, "health-interval", 0, "")
	f.DurationVar(&health.Timeout, "health-timeout", 0, "")
	f.DurationVar(&health.StartPeriod, "health-start-period", 0, "")
	f.IntVar(&health.Retries, "health-retries", 0, "")

	// These are accepted and ignored: they hold for every container, or make no difference to commands.
	f.BoolP("detach", "d", true, "")
	f.BoolP("interactive", "i", true, "")
	f.BoolP("tty", "t", false, "")
	f.BoolP("quiet", "q", false, "")
	f.Bool("no-healthcheck", true, "")
	f.String("stop-signal", "", "")
	f.Int("stop-timeout", 0, "")
	// The next command starts a stopped container. The engine would do so without checking its mounts.
	f.String("restart", string(container.RestartPolicyDisabled), "")
}
