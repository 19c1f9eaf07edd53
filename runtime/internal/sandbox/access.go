package sandbox

import (
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Another process's flags, variables or agent may give a sandbox other access than this one's settings
// would. So each command records what it was given.

// RecordedAccess returns what a sandbox's last command was given, with the hosts allowed since.
func (m *Manager) RecordedAccess(id string) (store.Access, bool) {
	record, ok := m.Store.Access(id)
	return m.withHosts(id, record), ok
}

// PlannedAccess returns what the target's next command would be given.
func (m *Manager) PlannedAccess(t Target) store.Access {
	return m.withHosts(t.Record.ID, t.accessRecord(nil))
}

func (m *Manager) withHosts(id string, record store.AccessRecord) store.Access {
	access := record.Access
	if !record.Gated {
		return access
	}
	access.Hosts = append(access.Hosts, record.Allowed...)
	if access.CanAllow {
		granted, _ := m.Store.GrantedHosts(id) // a command reports what cannot be read
		access.Hosts = append(access.Hosts, granted...)
	}
	slices.Sort(access.Hosts)
	access.Hosts, access.Network = slices.Compact(access.Hosts), "only the listed hosts"
	if len(access.Hosts) == 0 {
		access.Network = "no host"
	}
	return access
}

func (l *Lease) recordAccess() {
	t := l.target
	if t.Spec.Trial {
		return
	}
	if err := l.manager.Store.SaveAccess(t.Record.ID, t.accessRecord(l.network.Granted)); err != nil {
		t.Policy.Debug("recording the sandbox's access: " + err.Error())
	}
}

// editAccess keeps a record in step with a gateway whose rules have changed between commands.
func editAccess(s store.Store, id string, edit func(*store.AccessRecord)) {
	if record, ok := s.Access(id); ok && record.Gated {
		edit(&record)
		_ = s.SaveAccess(id, record) // the next command writes it again
	}
}

func (t Target) accessRecord(granted []egress.Rule) store.AccessRecord {
	access := t.fileAccess()
	for _, list := range []*[]string{&access.Read, &access.Write, &access.Tools, &access.Hidden} {
		masked := make([]string, len(*list))
		for i, path := range *list {
			masked[i] = t.Policy.Secrets.Mask(path)
		}
		*list = masked
	}
	access.Backend, access.Hosts, access.Credentials = t.Name, []string{}, []string{}
	if !t.HasGateway() {
		access.AnyHost, access.Network, _ = t.whyHostWithoutGateway()
		return store.AccessRecord{Access: access}
	}
	network := t.Policy.Settings.Network
	access.CanAllow = !network.Closed
	for _, binding := range network.Rules.Credentials {
		access.Credentials = append(access.Credentials, binding.Variable)
		access.Hosts = append(access.Hosts, namesOf(binding.Hosts)...)
	}
	allowed := namesOf(slices.Concat(network.Rules.Allow, granted))
	return store.AccessRecord{Access: access, Gated: true, Allowed: allowed}
}

func (t Target) fileAccess() store.Access {
	switch t.Location {
	case Unconfined:
		return store.Access{Confinement: "unconfined", Files: "Commands can read and change all that you can."}
	case Jail:
		return t.jailFileAccess()
	}
	access := store.Access{
		Confinement: "remote",
		Files:       "Commands have the sandbox's own files. hermbox mounts only the listed paths of this machine.",
	}
	for _, mount := range t.Plan.Mounts {
		if mount.Writable {
			access.Write = append(access.Write, mount.Host)
		} else {
			access.Read = append(access.Read, mount.Host)
		}
	}
	return access
}

func (t Target) jailFileAccess() store.Access {
	given := t.Spec.Access
	own := filepath.Dir(given.Home) // the sandbox's directory, resolved
	var tools []string
	if t.userSetup != nil {
		tools = t.userSetup.Read
	}
	without := func(all, others []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(path string) bool {
			return slices.Contains(others, path) || paths.Within(path, own)
		})
	}
	return store.Access{
		Confinement: "jail",
		Files: "Besides the listed paths, commands have only the system's files, and a home and a temporary " +
			"directory of their own. Git's hooks and the settings of agents and editors are protected, and the " +
			"credentials among your tools are hidden.",
		Read: without(given.Read, tools), Write: without(given.Write, nil), Tools: tools, Hidden: given.Denied,
	}
}

func namesOf(rules []egress.Rule) (names []string) {
	for _, rule := range rules {
		names = append(names, rule.String())
	}
	return names
}
