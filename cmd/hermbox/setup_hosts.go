package main

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/toolhosts"
	"github.com/hermbox/hermbox/internal/config"
)

// offerHosts offers the hosts that the user's own tools are set to use.
func (s *setup) offerHosts() error {
	if s.config.Pinned(config.KeyNetworkAllow) || s.config.Bool(config.KeyJailNetwork) && s.needs.Confined {
		say("no hosts are offered: %s is pinned, or %s allows them all", config.KeyNetworkAllow, config.KeyJailNetwork)
		return nil
	}
	host, err := s.runtime.Host()
	if err != nil {
		return err
	}
	// A mirror's URL may hold a password, so that HelperEnv would withhold it. Only its host is kept.
	env := host.HelperEnv()
	for _, name := range toolhosts.Variables {
		if value := host.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	say("asking your tools which hosts they use")
	allowed := s.config.Strings(config.KeyNetworkAllow)
	for _, offer := range toolhosts.Find(s.ctx, env, s.runtime.Workspace()) {
		hosts := slices.DeleteFunc(offer.Hosts, func(entry string) bool {
			return slices.ContainsFunc(allowed, covers(entry))
		})
		if len(hosts) == 0 {
			continue
		}
		what := strings.Join(hosts, ", ") + ", for " + offer.Tool
		if s.asking {
			if yes, err := s.confirm("Let commands reach "+what+"?", !offer.FromProject); err != nil {
				return err
			} else if !yes {
				continue
			}
		} else if offer.FromProject {
			say("left out %s, since commands can change those; `hermbox network allow` adds one", what)
			continue
		}
		for _, entry := range hosts {
			if err := s.runtime.AllowHost(entry); err != nil {
				return err
			}
		}
		allowed = append(allowed, hosts...)
		say("allowed %s", what)
	}
	return nil
}
