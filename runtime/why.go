package runtime

import (
	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// An Explanation says whether commands may use a path or a host, and why.
type Explanation struct {
	Backend string `json:"backend"`
	// Either Path or Host is set.
	Path string `json:"path,omitempty"`
	Host string `json:"host,omitempty"`
	// Allowed is whether they may read or reach it, and Writable whether they may change a path.
	Allowed     bool   `json:"allowed"`
	Reason      string `json:"reason"`
	Writable    bool   `json:"writable"`
	WriteReason string `json:"write_reason,omitempty"`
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

// WhyHost says whether commands on a backend may reach a host, which may have a port. It resolves no name.
func (s *Session) WhyHost(backend, text string) (Explanation, error) {
	return fromPolicy(s.runtime, func(p *policy.Policy) (Explanation, error) {
		host, port, err := egress.ParseHost(text)
		if err != nil {
			return Explanation{}, abi.Errorf(abi.Invalid, "%w", err)
		}
		choice, t, err := s.runtime.locate(p, config.Call{Backend: backend}, s.id, nil)
		if err == nil {
			err = choice.CheckNetwork(nil)
		}
		if err != nil {
			return Explanation{}, err
		}
		allowed, reason, err := s.runtime.sandboxes.WhyHost(t, host, port)
		return Explanation{
			Backend: t.Name, Host: egress.JoinHost(host, port), Allowed: allowed, Reason: p.Printable(reason),
		}, err
	})
}
