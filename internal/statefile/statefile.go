// Package statefile stores hermbox's own files: private to the user, replaced
// atomically, versioned, and safe against parallel processes.
package statefile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/hermbox/hermbox/abi"
)

// Write replaces the file at path, so that a reader sees all of the old content or
// all of the new. It does not wait for the disk, which would cost more than a
// command does; a file that a power cut empties reads as [ErrDamaged].
func Write(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".new-*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		os.Remove(temp.Name())
	}
	return err
}

// Lock takes an exclusive lock that the system drops if the process dies. Its holder
// may delete the file, and the directory that it is in.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	return acquire(ctx, path, (*flock.Flock).TryLock)
}

// Share is [Lock] for a lock that excludes only Lock.
func Share(ctx context.Context, path string) (unlock func(), err error) {
	return acquire(ctx, path, (*flock.Flock).TryRLock)
}

// acquire tries once even if ctx is done.
func acquire(ctx context.Context, path string, try func(*flock.Flock) (bool, error)) (unlock func(), err error) {
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		lock := flock.New(path)
		locked, err := try(lock)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, fmt.Errorf("locking %s: %w", path, err)
		}
		if locked {
			held, heldErr := lock.Stat()
			current, currentErr := os.Stat(path)
			if heldErr == nil && currentErr == nil && os.SameFile(held, current) {
				return func() { lock.Close() }, nil
			}
			lock.Close()
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for %s: %w", path, ctx.Err())
		case <-time.After(pause):
		}
	}
}

// ErrDamaged is wrapped by the error for a record that cannot be decoded.
var ErrDamaged = errors.New("damaged")

type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Save writes a record as JSON, marked with its format version.
func Save[T any](path string, format int, record T) error {
	data, err := encode(format, record)
	if err != nil {
		return err
	}
	return Write(path, data)
}

// SaveIfChanged is [Save], but writes nothing if the file has that record already.
func SaveIfChanged[T any](path string, format int, record T) (changed bool, _ error) {
	data, err := encode(format, record)
	if err != nil {
		return false, err
	}
	if stored, err := os.ReadFile(path); err == nil && bytes.Equal(stored, data) {
		return false, nil
	}
	return true, Write(path, data)
}

func encode[T any](format int, record T) ([]byte, error) {
	data, err := json.Marshal(envelope[T]{format, record})
	return append(data, '\n'), err
}

// Load reads what Save wrote. A record of a later format is refused, so that an
// older program never overwrites what it does not understand.
func Load[T any](path string, format int) (T, error) {
	var stored envelope[T]
	data, err := os.ReadFile(path)
	if err != nil {
		return stored.Data, err
	}
	err = json.Unmarshal(data, &stored)
	var none T
	switch {
	case stored.Format > format:
		return none, abi.Errorf(abi.Unsupported, "%s was written by a later hermbox (format %d)", path, stored.Format).
			WithHint("upgrade hermbox")
	case err != nil || stored.Format < 1:
		return none, fmt.Errorf("%s is %w", path, ErrDamaged)
	}
	return stored.Data, nil
}

// RemoveAll deletes a tree that commands have written. Some, such as Go's module
// cache, are made read-only.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	openUp(root)
	return os.RemoveAll(dir)
}

// openUp makes every directory in a tree writable. [fs.WalkDir] would stop at a name that is not UTF-8.
// It reports nothing, since the removal names what stays in its way.
func openUp(root *os.Root) {
	_ = root.Chmod(".", 0o700)
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		_ = root.Chmod(entry.Name(), 0o700)
		if child, err := root.OpenRoot(entry.Name()); err == nil {
			openUp(child)
			child.Close()
		}
	}
}
