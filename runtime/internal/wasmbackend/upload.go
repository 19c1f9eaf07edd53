package wasmbackend

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Upload implements [backend.Uploader].
func (p *Backend) Upload(ctx context.Context, sandbox backend.Sandbox, path string, data []byte) error {
	module, err := p.load(ctx)
	if err != nil {
		return err
	}
	if !module.Exports(abi.ExportUpload) {
		return abi.Errorf(abi.Unsupported, "the plugin %s does not upload files", p.manifest.Name)
	}
	packed, err := archive(path, data)
	if err != nil {
		return err
	}
	host := p.newCall(ctx, sandbox)
	defer host.Close()
	content := func(data []byte) abi.Content {
		return abi.Content{Handle: host.AddReader(io.NopCloser(bytes.NewReader(data))), Length: int64(len(data))}
	}
	request := abi.UploadRequest{Sandbox: sandbox.Sandbox, Path: path, File: content(data), Archive: content(packed)}
	_, err = call[abi.None](ctx, p, abi.ExportUpload, request, host)
	return err
}

// archive returns a gzipped tar of one file. It is not compressed, so it costs little more
// than a copy. Anyone may read the file, since a service may unpack it as another user.
func archive(path string, data []byte) ([]byte, error) {
	const framing = 8 << 10
	packed := bytes.NewBuffer(make([]byte, 0, len(data)+framing))
	zipped, _ := gzip.NewWriterLevel(packed, gzip.NoCompression) // the level is valid
	files := tar.NewWriter(zipped)
	header := &tar.Header{Name: strings.TrimLeft(path, "/"), Size: int64(len(data)), Mode: 0o644, ModTime: time.Now()}
	if err := files.WriteHeader(header); err != nil {
		return nil, err
	}
	if _, err := files.Write(data); err != nil {
		return nil, err
	}
	if err := errors.Join(files.Close(), zipped.Close()); err != nil {
		return nil, err
	}
	return packed.Bytes(), nil
}
