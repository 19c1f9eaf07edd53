package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hermbox/hermbox/internal/statefile"
)

// smallFile is the size up to which a file is read whole, and may go in a pack.
const smallFile = 256 << 10

// blockSize is about what a file takes on disk beyond its content.
const blockSize = 4 << 10

// objects holds a workspace's file contents, each once, under its SHA-256. They are copies, never hard links, which a
// command could write through. Most are files of their own; a large batch of small ones is a pack. It lasts while
// the workspace is locked.
type objects struct {
	dir   string
	added atomic.Int64
	packs func() []*pack
	batch *packWriter // if set, small contents go there

	opened []*pack
}

func openObjects(dir string) *objects {
	o := &objects{dir: dir}
	o.findPacks()
	return o
}

func (o *objects) findPacks() {
	o.packs = sync.OnceValue(func() []*pack {
		packs := openPacks(o.dir)
		o.opened = append(o.opened, packs...)
		return packs
	})
}

func (o *objects) close() {
	for _, p := range o.opened {
		p.file.Close()
	}
}

func (o *objects) path(sum string) string {
	return filepath.Join(o.dir, hex.EncodeToString([]byte(sum)))
}

// put stores up to size bytes, and returns their sum.
func (o *objects) put(ctx context.Context, r io.Reader, size int64) (string, error) {
	if size <= smallFile {
		data, err := readUpTo(r, size)
		if err != nil {
			return "", err
		}
		return o.putBytes(data)
	}
	temp, err := createTemp(o.dir)
	if err != nil {
		return "", err
	}
	defer os.Remove(temp.Name())
	sum, err := copyAndSum(ctx, temp, io.LimitReader(r, size))
	if err = errors.Join(err, temp.Close()); err != nil {
		return "", err
	}
	if _, err := os.Stat(o.path(sum)); err != nil {
		o.added.Add(size)
	}
	return sum, os.Rename(temp.Name(), o.path(sum))
}

// putBytes replaces a stored copy that is damaged.
func (o *objects) putBytes(data []byte) (string, error) {
	digest := sha256.Sum256(data)
	sum := string(digest[:])
	if stored, err := o.open(sum); err == nil {
		had, err := readUpTo(stored, int64(len(data))+1)
		stored.Close()
		if err == nil && bytes.Equal(had, data) {
			return sum, nil
		}
	} else if o.batch != nil && len(data) <= smallFile {
		return sum, o.batch.add(sum, data)
	}
	o.added.Add(int64(len(data)) + blockSize)
	return sum, statefile.Write(o.path(sum), data)
}

// inBatch runs work, and puts the small contents that it stores in one pack.
func (o *objects) inBatch(work func() error) error {
	batch, err := newPackWriter(o.dir)
	if err != nil {
		return err
	}
	defer batch.discard()
	o.batch = batch
	err = work()
	o.batch = nil
	if err != nil {
		return err
	}
	o.added.Add(batch.size)
	o.findPacks()
	return batch.finish()
}

// open returns a content unchecked.
func (o *objects) open(sum string) (io.ReadCloser, error) {
	file, err := os.Open(o.path(sum))
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	for _, p := range o.packs() {
		if content := p.find(sum); content != nil {
			return io.NopCloser(content), nil
		}
	}
	return nil, errDamagedCopy
}

// has reports whether a file's copy is there in its full length.
func (o *objects) has(e entry) bool {
	if info, err := os.Stat(o.path(e.content)); err == nil {
		return info.Size() == e.stamp.size
	}
	return slices.ContainsFunc(o.packs(), func(p *pack) bool { return p.find(e.content) != nil })
}

var errDamagedCopy = fmt.Errorf("the stored copy is missing or %w", statefile.ErrDamaged)

// copyTo writes a content. After an error, what it wrote must not be used.
func (o *objects) copyTo(ctx context.Context, w io.Writer, sum string) error {
	stored, err := o.open(sum)
	if err != nil {
		return err
	}
	defer stored.Close()
	got, err := copyAndSum(ctx, w, stored)
	if err == nil && got != sum {
		return errDamagedCopy
	}
	return err
}

// read returns the content of a file that is held, and nothing for any other entry.
func (o *objects) read(ctx context.Context, e entry) ([]byte, error) {
	if !e.isHeldFile() {
		return nil, nil
	}
	content := bytes.NewBuffer(make([]byte, 0, e.stamp.size))
	if err := o.copyTo(ctx, content, e.content); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// sweep deletes what is not in use, and what killed processes left.
func (o *objects) sweep(used map[string]bool) error {
	files, err := os.ReadDir(o.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if sum, _ := hex.DecodeString(file.Name()); !file.IsDir() && !used[string(sum)] {
			err = errors.Join(err, os.Remove(filepath.Join(o.dir, file.Name())))
		}
	}
	defer o.findPacks()
	return errors.Join(err, repack(o.dir, o.packs(), used))
}

func createTemp(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(dir, ".new-*")
}

func readUpTo(r io.Reader, size int64) ([]byte, error) {
	data := make([]byte, size)
	n, err := io.ReadFull(r, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return data[:n], err
}

var copyBuffers = sync.Pool{New: func() any { return new([smallFile]byte) }}

func copyAndSum(ctx context.Context, w io.Writer, r io.Reader) (string, error) {
	buffer := copyBuffers.Get().(*[smallFile]byte)
	defer copyBuffers.Put(buffer)
	hash := sha256.New()
	_, err := io.CopyBuffer(io.MultiWriter(hash, w), cancelable{ctx, r}, buffer[:])
	return string(hash.Sum(nil)), err
}

type cancelable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancelable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}

// sumOf leaves the file's offset alone.
func sumOf(ctx context.Context, file *os.File, size int64) (string, error) {
	return copyAndSum(ctx, io.Discard, io.NewSectionReader(file, 0, size))
}
