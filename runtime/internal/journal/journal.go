// Package journal keeps an append-only JSON Lines record of what hermbox did.
//
// Any number of processes may use one journal. It holds at most four files of
// 4 MiB, and drops the oldest. Appends are not synced, so they survive a crash
// of the process but perhaps not of the machine. Nothing is redacted here: that
// is the caller's job, before a long field is cut in the middle of a secret.
package journal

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
)

const (
	maxFileBytes = 4 << 20
	maxFiles     = 4

	// defaultLockTimeout keeps a process that was suspended while it held the lock
	// from hanging every command.
	defaultLockTimeout = 5 * time.Second
	lockRetry          = time.Millisecond
)

// A Journal is a directory of log files. It holds nothing open, and is safe for
// concurrent use.
type Journal struct {
	dir         string
	fileBytes   int64
	lockTimeout time.Duration
}

// New returns the journal in dir, which the first append creates.
func New(dir string) *Journal {
	return &Journal{dir: dir, fileBytes: maxFileBytes, lockTimeout: defaultLockTimeout}
}

// Append adds an entry. A command is cut at 8 KiB and any other text at 1 KiB,
// with a mark that says how much is missing.
func (j *Journal) Append(entry Entry) error {
	if entry.Kind == "" {
		return errors.New("journal entry has no kind; set Entry.Kind")
	}
	if entry.Time.IsZero() {
		entry.Time = time.Now()
	}
	entry.Version, entry.Time = Version, entry.Time.UTC()

	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // so that grep finds && and >
	if err := encoder.Encode(entry.shortened()); err != nil {
		return fmt.Errorf("cannot encode a journal entry: %w", err)
	}
	if err := j.write(line.Bytes()); err != nil {
		return fmt.Errorf("cannot write the journal: %w; check that %s is writable and has space", err, j.dir)
	}
	return nil
}

func (j *Journal) write(line []byte) error {
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	}
	lock, err := j.lock()
	if err != nil {
		return err
	}
	defer lock.Close()

	var size int64
	if info, err := os.Stat(j.path(0)); err == nil {
		size = info.Size()
	}
	if size > 0 && size+int64(len(line)) >= j.fileBytes {
		if err := j.rotate(); err != nil {
			return err
		}
		size = 0
	}
	file, err := os.OpenFile(j.path(0), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// A torn line must not take this one with it.
	var last [1]byte
	if n, _ := file.ReadAt(last[:], size-1); n == 1 && last[0] != '\n' {
		line = append([]byte{'\n'}, line...)
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Close())
}

func (j *Journal) rotate() error {
	for age := maxFiles - 1; age > 0; age-- {
		if err := os.Rename(j.path(age-1), j.path(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// path names the file that has been rotated age times.
func (j *Journal) path(age int) string {
	if age == 0 {
		return filepath.Join(j.dir, "journal.jsonl")
	}
	return filepath.Join(j.dir, fmt.Sprintf("journal.%d.jsonl", age))
}

// lock uses a file of its own, which rotation never renames.
func (j *Journal) lock() (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(context.Background(), j.lockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(j.dir, "journal.lock"), flock.SetPermissions(0o600))
	_, err := lock.TryLockContext(ctx, lockRetry)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another process has held %s for %v (resume or end it)", lock.Path(), j.lockTimeout)
	}
	return lock, err
}
