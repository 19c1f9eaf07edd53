package runtime

import (
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// An Explanation says whether commands may use a path, and why.
type Explanation struct {
	Backend string `json:"backend"`
	Path    string `json:"path"`
	// Allowed is whether they may read it, and Writable whether they may change it.
	Allowed     bool   `json:"allowed"`
	Reason      string `json:"reason"`
	Writable    bool   `json:"writable"`
	WriteReason string `json:"write_reason"`
}

// WhyPath says whether commands on a backend may read a path of this machine, and change it.
// A relative path starts in the launch directory. It runs no command.
func (s *Session) WhyPath(backend, name string) (Explanation, error) {
	return fromPolicy(s.runtime, func(p *policy.Policy) (Explanation, error) {
		_, t, err := s.runtime.locate(p, config.Call{Backend: backend}, s.id, nil)
		if err != nil {
			return Explanation{}, err
		}
		access := t.Why(paths.ExpandHome(name, p.Config.UserHome()), p.Dirs.Launch)
		return Explanation{
			Backend: t.Name, Path: p.Secrets.Mask(access.Path),
			Allowed: access.Read, Reason: p.Printable(access.WhyRead),
			Writable: access.Write, WriteReason: p.Printable(access.WhyWrite),
		}, nil
	})
}
