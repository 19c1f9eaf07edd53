package backend

import "context"

// An Uploader is a simple backend with a faster way into a sandbox than a script's text.
type Uploader interface {
	// Upload writes data to a new file that commands can read, at an absolute path whose
	// directory exists. It returns [abi.Unsupported] if it never can. After any error the
	// runtime sends the data another way.
	Upload(ctx context.Context, sandbox Sandbox, path string, data []byte) error
}
