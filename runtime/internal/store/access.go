package store

import (
	"path/filepath"

	"github.com/hermbox/hermbox/internal/statefile"
)

// An Access is what a sandbox's commands may use. It is only shown: nothing is allowed because of it.
type Access struct {
	Backend string `json:"backend"`
	// Confinement is "jail", "unconfined" or "remote".
	Confinement string `json:"confinement"`
	// Files says in words what the lists cannot. They have paths of this machine.
	Files string   `json:"files"`
	Read  []string `json:"read"`
	Write []string `json:"write"`
	// Tools are the user's, which commands may read too.
	Tools []string `json:"tools"`
	// Hidden paths are closed, whatever else is listed.
	Hidden []string `json:"hidden"`

	// Network is in words. Hosts count only without AnyHost.
	Network string   `json:"network"`
	AnyHost bool     `json:"any_host"`
	Hosts   []string `json:"hosts"`
	// Credentials are the variables whose real values are put into requests.
	Credentials []string `json:"credentials"`
	// CanAllow is true if a person can add a host.
	CanAllow bool `json:"can_allow"`
}

// An AccessRecord is the access that a sandbox's last command was given.
type AccessRecord struct {
	// Access has only the hosts that have a credential.
	Access Access `json:"access"`
	// Gated is true if the gateway is all of the network. Allowed has its other hosts.
	Gated   bool     `json:"gated"`
	Allowed []string `json:"allowed"`
}

func (s Store) accessFile(sandbox string) string { return filepath.Join(s.Dir(sandbox), "access.json") }

// Access returns a sandbox's record, and whether it has one that can be read.
func (s Store) Access(sandbox string) (AccessRecord, bool) {
	record, err := statefile.Load[AccessRecord](s.accessFile(sandbox), format)
	return record, err == nil
}

// SaveAccess writes a record, unless it is there already.
func (s Store) SaveAccess(sandbox string, record AccessRecord) error {
	changed, err := statefile.SaveIfChanged(s.accessFile(sandbox), format, record)
	if changed {
		s.noteChange()
	}
	return err
}
