package tests

import (
	"io/fs"
	"sync/atomic"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// A meteredFS counts the bytes that are read from it.
type meteredFS struct {
	fs.FS
	read *atomic.Int64
}

type meteredFile struct {
	fs.File
	read *atomic.Int64
}

func (m meteredFS) Glob(pattern string) ([]string, error) { return fs.Glob(m.FS, pattern) }

func (m meteredFS) Open(name string) (fs.File, error) {
	file, err := m.FS.Open(name)
	return meteredFile{file, m.read}, err
}

func (m meteredFile) Read(p []byte) (int, error) {
	n, err := m.File.Read(p)
	m.read.Add(int64(n))
	return n, err
}

func TestBundledPluginIsNotReadUntilItIsUsed(t *testing.T) {
	t.Parallel()
	const little = 32 << 10 // a buffer or so of each
	u := testenv.NewUser(t)
	u.CompileAlone()
	options, read := u.Options(), new(atomic.Int64)
	options.Bundled = meteredFS{options.Bundled, read}
	rt := u.OpenWith(options)
	output(t, rt, "local", "true")
	if listed := must(rt.Backends()); len(listed) != 7 || read.Load() > little {
		t.Errorf("%d bytes were read for %d backends", read.Load(), len(listed))
	}
	before := read.Load()
	if must(rt.Health(t.Context(), "jail")); read.Load() == before {
		t.Error("the control read nothing")
	}
}
