package testhost

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"testing"
)

// AddDeepImage gives the engine an image like [Image] with that many layers. Each after the
// first adds a file /layerN, and the image sets FROM_IMAGE=yes.
func (e *Engine) AddDeepImage(t testing.TB, name string, layers int) {
	t.Helper()
	files := map[string][]byte{}
	var paths, digests []string
	for i := range layers {
		layer := e.layer
		if i > 0 {
			layer = archiveOf(map[string][]byte{fmt.Sprint("layer", i): nil})
		}
		path := fmt.Sprint(i, ".tar")
		files[path], paths = layer, append(paths, path)
		digests = append(digests, fmt.Sprintf("sha256:%x", sha256.Sum256(layer)))
	}
	type object = map[string]any
	// Plain data always encodes.
	files["config.json"], _ = json.Marshal(object{
		"os": "linux", "architecture": runtime.GOARCH, "config": object{"Env": []string{"FROM_IMAGE=yes"}},
		"rootfs": object{"type": "layers", "diff_ids": digests},
	})
	files["manifest.json"], _ = json.Marshal([]object{
		{"Config": "config.json", "RepoTags": []string{name}, "Layers": paths},
	})

	response, err := e.Client.ImageLoad(t.Context(), bytes.NewReader(archiveOf(files)))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	said, _ := io.ReadAll(response.Body) // what counts is whether the image is there
	if _, err := e.Client.ImageInspect(t.Context(), name); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
}

func archiveOf(files map[string][]byte) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for name, content := range files {
		// Writing to memory cannot fail.
		_ = writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
		_, _ = writer.Write(content)
	}
	writer.Close()
	return archive.Bytes()
}
