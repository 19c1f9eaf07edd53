package sandbox

import (
	"context"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime/internal/jailenv"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// userSetups remembers what jails are given of the user's own set-up.
type userSetups struct {
	cache    jailenv.Cache
	granted  func(Target) ([]egress.Rule, error)
	launched atomic.Pointer[launchedVariables]
}

type launchedVariables struct {
	of      *secrets.Set
	entries []string
}

// variables returns those that an unconfined command would inherit, less the project's: a
// command can write its .env. They are worked out once for each policy.
func (u *userSetups) variables(p *policy.Policy) []string {
	if last := u.launched.Load(); last != nil && last.of == p.Secrets {
		return last.entries
	}
	users := map[string]bool{}
	for _, v := range p.Config.Env() {
		users[v.Name] = !v.FromProject
	}
	entries, _ := p.Secrets.Environ(secrets.Audience{Inherit: true})
	entries = slices.DeleteFunc(entries, func(entry string) bool { return !users[nameOf(entry)] })
	u.launched.Store(&launchedVariables{p.Secrets, entries})
	return entries
}

// withUserSetup adds the user's tools and settings to a jail that has the operator's access.
func (t Target) withUserSetup() Target {
	access := t.Spec.Access
	gitDir := t.Workspace.GitCommon
	if gitDir == "" && t.Workspace.Root != "" {
		gitDir = filepath.Join(t.Workspace.Root, ".git")
	}
	environ := t.userSetups.variables(t.Policy)
	if agent := t.Policy.Agent; agent != nil {
		environ = lastWins(append(slices.Clip(environ), "PATH="+agent.Path))
	}
	home, temp := jailDirs(t.Spec.Dir)
	t.userSetup = t.userSetups.cache.Find(jailenv.Inputs{
		Home:     t.Policy.Config.UserHome(),
		Environ:  environ,
		IsSecret: t.Policy.Secrets.Contains,
		Secrets:  t.Policy.Secrets.Digest(),
		Read:     access.Read,
		Write:    access.Write,
		Guarded:  slices.Concat(t.Policy.GuardedDirs(), access.Denied),
		GitDir:   gitDir,
		Network:  access.Network,
		Hosts:    t.allowedHosts(),
		Full:     confine.KindOf(t.Spec.Dir) == confine.Full,
		JailHome: home,
		JailTemp: temp,
		Record:   filepath.Join(t.Spec.Dir, "setup.json"),
	})
	t.Spec.Access.Read = slices.Concat(access.Read, t.userSetup.Read)
	t.Spec.Access.Hidden = slices.Concat(access.Hidden, t.userSetup.Hidden)
	t.Spec.Access.Links = slices.Concat(access.Links, t.userSetup.Links)
	return t
}

func (t Target) allowedHosts() (hosts []string) {
	granted, _ := t.userSetups.granted(t) // a command reports what cannot be read
	for _, rule := range slices.Concat(t.Policy.Settings.Network.Rules.All(), granted) {
		hosts = append(hosts, rule.String())
	}
	return hosts
}

// installUserSetup puts the user's settings in a jail's home. Any other target needs nothing.
func (t Target) installUserSetup(ctx context.Context) error {
	if t.userSetup == nil {
		return nil
	}
	return t.userSetup.Install(ctx)
}

// jailEnvironment returns the variables that a jail starts from, and notices for what the user
// has set up and it is not given.
func (t Target) jailEnvironment() (env, notices []string) {
	if t.userSetup == nil {
		return t.JobEnvironment(), nil
	}
	env = slices.Clone(t.userSetup.Vars)
	if agent := t.Policy.Agent; agent != nil {
		env = append(env, agent.Env...)
	}
	return env, t.userSetup.AllNotices()
}
