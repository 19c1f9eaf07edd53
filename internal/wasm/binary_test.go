package wasm

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/hermbox/hermbox/abi"
)

func mustPack(t testing.TB, module []byte, manifest string) []byte {
	packed, err := Pack(module, []byte(manifest))
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func TestPackReplacesTheManifest(t *testing.T) {
	packed := mustPack(t, mustPack(t, harmless.Bytes(), "name: old"), "name: new")
	if text, err := Manifest(packed); string(text) != "name: new" {
		t.Errorf("got %q, %v", text, err)
	}
	end := bytes.Index(packed, []byte("new")) + len("new")
	text, err := LeadingManifest(io.MultiReader(bytes.NewReader(packed[:end]), iotest.ErrReader(io.ErrClosedPipe)))
	if string(text) != "name: new" {
		t.Errorf("reading no further than the manifest: got %q, %v", text, err)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	packed := mustPack(t, harmless.Bytes(), "name: one")
	for words, file := range map[string][]byte{
		"not a WebAssembly module": []byte("#!/bin/sh\n"),
		"cut short":                packed[:len(packed)-1],
		"no hermbox.manifest":      harmless.Bytes(),
		"two manifests":            append(bytes.Clone(packed), mustPack(t, []byte(header), "name: two")[len(header):]...),
		"larger than 64 MiB":       make([]byte, MaxFileSize+1),
	} {
		_, err := Manifest(file)
		wantError(t, err, words)
	}
}

func FuzzBinaryReaders(f *testing.F) {
	f.Add(mustPack(f, doubling(1).Bytes(), "name: seed"))
	f.Fuzz(func(t *testing.T, file []byte) {
		_, _ = LeadingManifest(bytes.NewReader(file))
		linkErr := CheckLinks(file, abi.Capabilities{})
		if instrumented, err := instrument(file); err == nil {
			if err := CheckLinks(instrumented, abi.Capabilities{}); (err == nil) != (linkErr == nil) {
				t.Errorf("instrumenting changed the verdict on imports from %v to %v", linkErr, err)
			}
		}
		if packed, err := Pack(file, []byte("text")); err == nil {
			if text, err := Manifest(packed); string(text) != "text" {
				t.Errorf("packed a manifest and read %q, %v", text, err)
			}
		}
	})
}
