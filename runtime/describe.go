package runtime

import (
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// A Description tells a model where its commands run. For a remote backend it says
// nothing of this machine, which would only mislead.
type Description struct {
	Backend string `json:"backend"`
	Remote  bool   `json:"remote"`

	OS     string `json:"os,omitempty"`
	Home   string `json:"home,omitempty"`
	Cwd    string `json:"cwd,omitempty"`
	Python string `json:"python,omitempty"`

	// Text is all of it, as lines for a prompt.
	Text string `json:"text"`
}

// Describe describes a backend, or the selected one if name is empty. It runs nothing.
func (r *Runtime) Describe(name string) (Description, error) {
	return fromPolicy(r, func(p *policy.Policy) (Description, error) {
		_, t, err := r.locate(p, config.Call{Backend: name}, DefaultSession, nil)
		if err != nil {
			return Description{}, err
		}
		machine, text := t.Describe()
		return Description{
			Backend: t.Name, Remote: t.Flags.IsRemote, Text: text + changes.DescribeForModel(t) + consent.Advice(t),
			OS: machine.OS, Home: machine.Home, Cwd: machine.Cwd, Python: machine.Python,
		}, nil
	})
}
