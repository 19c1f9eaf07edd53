package testcluster

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/hermbox/hermbox/internal/testing/testhost"
)

// The images that the node has.
const (
	Image            = "hermbox.test/tools:1"
	ImageWithoutBash = "hermbox.test/pause:1"
)

// writeImages makes images.tar, in the format of `docker save`.
func writeImages(dir string) error {
	files := map[string][]byte{}
	var index []any
	images := map[string][]string{Image: testhost.ImagePrograms(), ImageWithoutBash: {"sh", "sleep"}}
	for name, programs := range images {
		layer, err := testhost.RootFilesystem(programs...)
		if err != nil {
			return fmt.Errorf("packing %s: %w", name, err)
		}
		id := fmt.Sprintf("%x", sha256.Sum256(layer))
		files[id+".tar"] = layer
		files[id+".json"] = fmt.Appendf(nil, `{"architecture": %q, "os": "linux",
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]},
			"config": {"Env": ["PATH=/bin"], "Entrypoint": ["sh", "-c", "trap exit TERM; sleep 9999 & wait"]}}`,
			runtime.GOARCH, id)
		index = append(index, map[string]any{
			"Config": id + ".json", "RepoTags": []string{name}, "Layers": []string{id + ".tar"},
		})
	}
	files["manifest.json"], _ = json.Marshal(index) // strings always encode

	var saved bytes.Buffer
	archive := tar.NewWriter(&saved)
	for name, content := range files {
		// Writing to memory fails only on a bad header, which Close reports.
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
		_, _ = archive.Write(content)
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "images.tar"), saved.Bytes(), 0o600)
}
