package activity

import (
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// A masker hides the secrets that have become known since an entry was written, or only to this process.
// It serves one call, in which it reads each project's .env once.
type masker struct {
	policy    *policy.Policy
	byProject map[string]*secrets.Set
}

func newMasker(p *policy.Policy) masker {
	return masker{policy: p, byProject: map[string]*secrets.Set{}}
}

// in returns the secrets to hide in what was done in a project, which may be unknown.
func (m masker) in(project string) *secrets.Set {
	if m.byProject[project] == nil {
		m.byProject[project] = m.policy.InProject(project).Secrets
	}
	return m.byProject[project]
}

func (m masker) entry(e logfile.Entry) logfile.Entry {
	known := m.in(e.Workspace)
	e.Workspace = known.Mask(e.Workspace)
	return e.Masked(known.Mask)
}
