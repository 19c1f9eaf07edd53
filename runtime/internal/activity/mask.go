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
	for _, text := range []*string{&e.Session, &e.Workspace, &e.Command, &e.Cwd, &e.Reason, &e.Path, &e.Host} {
		*text = known.Mask(*text)
	}
	e.Rules = maskEach(known, e.Rules) // a refusal's rule has its host
	if e.Changed != nil {
		changed := *e.Changed
		changed.Paths = maskEach(known, changed.Paths)
		e.Changed = &changed
	}
	return e
}

func maskEach(known *secrets.Set, texts []string) []string {
	masked := make([]string, len(texts))
	for i, text := range texts {
		masked[i] = known.Mask(text)
	}
	return masked
}
