package docker

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-connections/nat"

	"github.com/hermbox/hermbox/runtime/backend"
)

// An attachment is how a container joins its first network, and which others it joins.
type attachment struct {
	aliases   []string
	addresses network.EndpointIPAMConfig
	mac       string
	others    []string
}

func (s *spec) addNetwork(name string) error {
	switch mode := container.NetworkMode(name); {
	case s.host.NetworkMode == "" || s.host.NetworkMode == mode:
		s.host.NetworkMode = mode
	case mode == "none" || s.host.NetworkMode == "none" || isShared(mode) || isShared(s.host.NetworkMode):
		return fmt.Errorf("it cannot be combined with the network %s", s.host.NetworkMode)
	default:
		s.attachment.others = append(s.attachment.others, name)
	}
	return nil
}

func (s *spec) chooseNetwork(sandbox backend.Sandbox) error {
	if sandbox.Gated {
		return s.gate(sandbox)
	}
	mode, wanted := &s.host.NetworkMode, setting[bool](sandbox, "network")
	if !wanted && *mode != "" && *mode != "none" {
		return badSetting("docker_extra_args",
			fmt.Errorf("--network %s contradicts terminal.docker_network, which is false", *mode))
	} else if !wanted {
		*mode = "none"
	}
	if *mode == "none" && (len(s.host.PortBindings) > 0 || s.host.PublishAllPorts) {
		return badSetting("docker_extra_args", errors.New("--publish needs a network, and the container has none"))
	}
	s.plan.Exposed = s.plan.Exposed || isShared(*mode)
	return nil
}

// networking returns nil unless flags have asked for more than a network's defaults.
func (s *spec) networking() *network.NetworkingConfig {
	a := s.attachment
	first := &network.EndpointSettings{Aliases: a.aliases, MacAddress: a.mac}
	if a.addresses.IPv4Address != "" || a.addresses.IPv6Address != "" {
		first.IPAMConfig = &a.addresses
	}
	if s.host.NetworkMode != "" && s.host.NetworkMode.IsUserDefined() {
		first.Links = s.host.Links
	}
	if first.IPAMConfig == nil && a.mac == "" && len(a.aliases)+len(a.others)+len(first.Links) == 0 {
		return nil
	}
	endpoints := map[string]*network.EndpointSettings{cmp.Or(string(s.host.NetworkMode), network.NetworkDefault): first}
	for _, name := range a.others {
		endpoints[name] = &network.EndpointSettings{}
	}
	return &network.NetworkingConfig{EndpointsConfig: endpoints}
}

// dropAddresses keeps a trial container from claiming the ports and addresses of the real one.
func (s *spec) dropAddresses() {
	s.host.PortBindings, s.attachment = nil, attachment{others: s.attachment.others}
}

func (s *spec) publish(text string) error {
	mappings, err := nat.ParsePortSpec(text)
	if s.host.PortBindings == nil {
		s.host.PortBindings = nat.PortMap{}
	}
	for _, m := range mappings {
		s.exposePort(m.Port)
		s.host.PortBindings[m.Port] = append(s.host.PortBindings[m.Port], m.Binding)
	}
	return err
}

func (s *spec) addHost(text string) error {
	s.host.ExtraHosts = append(s.host.ExtraHosts, strings.Replace(text, "=", ":", 1))
	return nil
}

func (s *spec) expose(text string) error {
	mappings, err := nat.ParsePortSpec(text)
	for _, m := range mappings {
		s.exposePort(m.Port)
	}
	return err
}

func (s *spec) exposePort(port nat.Port) {
	if s.config.ExposedPorts == nil {
		s.config.ExposedPorts = nat.PortSet{}
	}
	s.config.ExposedPorts[port] = struct{}{}
}
