package runtime

import (
	"context"

	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// MaskSecrets is [Runtime.MaskSecrets] for text from the session's sandbox on a backend. It also
// masks the tokens that hermbox keeps for that sandbox.
func (s *Session) MaskSecrets(ctx context.Context, backend, text string) (string, error) {
	return withTarget(ctx, s, backend, func(_ context.Context, t sandbox.Target, _ *notice.List) (string, error) {
		return t.Policy.Secrets.Mask(text), nil
	})
}
