package runtime

import (
	"context"

	"github.com/hermbox/hermbox/runtime/internal/notice"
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
	return withTarget(ctx, s, backend, func(_ context.Context, t sandbox.Target, _ *notice.List) (string, error) {
		return t.Policy.Secrets.Mask(text), nil
	})
}
