package runtime

import (
	"cmp"
	"context"

	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// Mask is what output shows in place of a secret.
const Mask = secrets.Mask

// MaskedNotice goes with output that masking has changed.
const MaskedNotice = "a secret in the output was replaced with " + Mask +
	", so do not save the output as a copy of the original"

// MaskSecrets is [Runtime.MaskSecrets] for text from the session's sandbox on a backend. It also
// masks the tokens that hermbox keeps for that sandbox.
func (s *Session) MaskSecrets(ctx context.Context, backend, text string) (string, error) {
	if p, err := s.runtime.policies.Current(); err == nil && !p.KeepsSecrets(cmp.Or(backend, p.Settings.Backend)) {
		return p.Secrets.Mask(text), nil // even if a command has left the sandbox unusable
	}
	return withTarget(ctx, s, backend, func(_ context.Context, t sandbox.Target, _ *notice.List) (string, error) {
		return t.Policy.Secrets.Mask(text), nil
	})
}

// MaskJobOutput is [Runtime.MaskSecrets] for text from a job, with all that its log is masked for.
func (r *Runtime) MaskJobOutput(id, text string) (string, error) {
	return fromPolicy(r, func(p *policy.Policy) (string, error) {
		w, err := r.jobs.Find(p, id)
		if err != nil {
			return "", err
		}
		return w.Mask(text), nil
	})
}
