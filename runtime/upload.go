package runtime

import (
	"context"

	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// uploadTo returns nil for a backend that cannot upload.
func uploadTo(b backend.Backend, sandbox backend.Sandbox) shell.Upload {
	uploader, ok := b.(backend.Uploader)
	if !ok {
		return nil
	}
	return func(ctx context.Context, path string, data []byte) error {
		return uploader.Upload(ctx, sandbox, path, data)
	}
}
