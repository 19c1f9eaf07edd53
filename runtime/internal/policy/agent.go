package policy

import (
	"maps"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/agents"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/notice"
)

// An Agent is what a description comes to under one policy. It has a jail of its own in each project, since
// all that run in a sandbox share its home, its hosts and its credentials.
type Agent struct {
	Name string
	// Program is on Path, which takes the place of the user's PATH.
	Program, Path string
	// Start is a script that runs in the jail before the program, or "".
	Start string
	// Env holds no secret.
	Env []string
}

// Argv returns what runs for a program's arguments. The agent's name stands for its program.
func (a *Agent) Argv(args []string) []string {
	if a == nil || len(args) == 0 || args[0] != a.Name {
		return args
	}
	return slices.Concat([]string{"bash", "-c", a.Start + "\n" + `exec "$0" "$@"`, a.Program}, args[1:])
}

// forAgent returns the choice with what an agent needs. It adds no host and no credential that an
// administrator's setting leaves out.
func (c Choice) forAgent(name string, notices *notice.List) (Choice, error) {
	described, err := agents.Find(c.Policy.Dirs.Profile, name)
	if err != nil {
		return c, err
	}
	if c.Backend.Manifest().Capabilities.Confined == nil {
		return c, abi.Errorf(abi.Unsupported, "%s is set up only in the jail, and the backend is %s", name, c.Name).
			WithHint("add --backend jail, or run it as any other program with `hermbox run -- %s`", described.Program)
	}
	p := *c.Policy
	program, path, err := described.FindProgram(p.Config.UserHome(), p.Getenv)
	if err != nil {
		return c, err
	}
	env, err := c.agentVariables(described)
	if err != nil {
		return c, err
	}
	p.Agent = &Agent{Name: described.Name, Program: paths.Resolve(program), Path: path, Start: described.Start}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		p.Agent.Env = append(p.Agent.Env, name+"="+env[name])
	}
	if p.Settings.Network, err = c.agentNetwork(described, env, notices); err != nil {
		return c, err
	}
	c.Policy = &p
	return c, nil
}

// agentVariables returns the description's own, and over them those that it takes from the user.
func (c Choice) agentVariables(described agents.Agent) (map[string]string, error) {
	p, env := c.Policy, map[string]string{}
	maps.Copy(env, described.Env)
	passed := slices.Clone(described.Pass)
	for _, model := range described.Models {
		passed = append(passed, model.URLVariable)
	}
	configured, _ := p.BackendSetting(c.Backend.Manifest(), manifest.ConfinedEnv).(map[string]string)
	for _, name := range passed {
		if value := configured[name]; value != "" {
			env[name] = value
		} else if value := p.Getenv(name); value != "" {
			env[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if p.HoldsSecret(name, env[name]) {
			return nil, abi.Errorf(abi.NotConfigured, "%s holds a secret, which %s could read", name, described.Name).
				WithHint("take the secret out, and give it in one of the variables under keys in the description")
		}
	}
	return env, nil
}

// agentNetwork returns the network's settings with the agent's hosts and keys.
func (c Choice) agentNetwork(
	described agents.Agent, env map[string]string, notices *notice.List,
) (NetworkSettings, error) {
	p, network := c.Policy, c.Policy.Settings.Network
	isOpen := p.Config.Bool(c.Backend.Manifest().Key(manifest.ConfinedNetwork))
	if support := confine.Probe(); !isOpen && support.Kind == confine.LandlockOnly {
		return network, abi.Errorf(abi.Unsupported, "%s cannot reach its model from a Landlock-only jail (%s)",
			described.Name, support.Why).
			WithHint("`hermbox setup` says how to get a full jail; %s gives it the whole network",
				config.KeyJailNetwork)
	}
	standing := network.Rules
	hosts, reachable := parseRules(described.Hosts), 0
	var closed []egress.Rule
	for _, name := range slices.Sorted(maps.Keys(described.Models)) {
		model := described.Models[name]
		endpoint, err := model.Endpoint(env)
		if err != nil {
			return network, abi.Errorf(abi.NotConfigured, "%w", err).WithHint("correct it, or unset it")
		}
		hosts = append(hosts, endpoint.Rule)
		if !network.Closed || standing.Judge(endpoint.Rule.Host(), endpoint.Rule.Ports()[0]).Allowed {
			reachable++
		} else {
			closed = append(closed, endpoint.Rule)
		}
		for _, key := range model.Keys {
			binds := func(b egress.Binding) bool { return b.Variable == key }
			if slices.ContainsFunc(standing.Credentials, binds) || p.Getenv(key) == "" {
				continue
			}
			if why := p.whyNoStandIn(endpoint.Rule, isOpen); why != "" {
				notices.Addf("%s gets no stand-in for %s: %s", described.Name, key, why)
				continue
			}
			network.Rules.Credentials = append(slices.Clip(network.Rules.Credentials),
				egress.Binding{Variable: key, Hosts: []egress.Rule{endpoint.Rule}, Plain: endpoint.Plain})
		}
	}
	switch {
	case isOpen:
		return network, nil
	case reachable == 0 && len(closed) > 0:
		return network, Refuse(abi.Errorf(abi.Denied, "%s cannot reach its model: your administrator does not allow %s",
			described.Name, closed[0]).WithHint("ask them to add it to %s", config.KeyNetworkAllow))
	case !network.Closed:
		network.Rules.Allow = slices.Concat(standing.Allow, hosts)
	}
	network.Set = true
	return network, nil
}

// whyNoStandIn returns a clause, or "" if a key may be bound to a host.
func (p *Policy) whyNoStandIn(host egress.Rule, isOpen bool) string {
	network := p.Settings.Network
	isListed := slices.ContainsFunc(network.Rules.Allow, func(allowed egress.Rule) bool { return allowed.Covers(host) })
	switch {
	case isOpen:
		return config.KeyJailNetwork + " goes round the gateway, which would put the key in; unset that, or sign in"
	case p.Config.Pinned(config.KeyNetworkCredentials):
		return "your administrator has set " + config.KeyNetworkCredentials + " without it"
	case network.Closed && !isListed:
		return "your administrator has not listed " + host.String() + " in " + config.KeyNetworkAllow
	}
	return ""
}
