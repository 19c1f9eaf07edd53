// Package logfile keeps an append-only JSON Lines record of what hermbox did.
//
// Any number of processes may use one log. It holds at most four files of
// 4 MiB, and drops the oldest. Appends are not synced, so they survive a crash
// of the process but perhaps not of the machine. Nothing is redacted here: that
// is the caller's job, before a long field is cut in the middle of a secret.
package logfile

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

// A Log is a directory of log files. It holds nothing open, and is safe for
// concurrent use.
type Log struct {
	dir         string
	fileBytes   int64
	lockTimeout time.Duration
}

// New returns the log in dir, which the first append creates.
func New(dir string) *Log {
	return &Log{dir: dir, fileBytes: maxFileBytes, lockTimeout: defaultLockTimeout}
}

// Append adds an entry. A command is cut at 64 KiB and any other text at 1 KiB,
// with a mark that says how much is missing.
func (l *Log) Append(entry Entry) error {
	if entry.Kind == "" {
		return errors.New("log entry has no kind; set Entry.Kind")
	}
	if entry.Time.IsZero() {
		entry.Time = time.Now()
	}
	entry.Version, entry.Time = Version, entry.Time.UTC()

	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // so that grep finds && and >
	if err := encoder.Encode(entry.shortened()); err != nil {
		return fmt.Errorf("cannot encode a log entry: %w", err)
	}
	if err := l.write(line.Bytes()); err != nil {
		return fmt.Errorf("cannot write the log: %w; check that %s is writable and has space", err, l.dir)
	}
	return nil
}

func (l *Log) write(line []byte) error {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	lock, err := l.lock()
	if err != nil {
		return err
	}
	defer lock.Close()

	var size int64
	if info, err := os.Stat(l.path(0)); err == nil {
		size = info.Size()
	}
	if size > 0 && size+int64(len(line)) >= l.fileBytes {
		if err := l.rotate(); err != nil {
			return err
		}
		size = 0
	}
	file, err := os.OpenFile(l.path(0), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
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

func (l *Log) rotate() error {
	for age := maxFiles - 1; age > 0; age-- {
		if err := os.Rename(l.path(age-1), l.path(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// path names the file that has been rotated age times.
func (l *Log) path(age int) string {
	if age == 0 {
		return filepath.Join(l.dir, "journal.jsonl")
	}
	return filepath.Join(l.dir, fmt.Sprintf("journal.%d.jsonl", age))
}

// lock uses a file of its own, which rotation never renames.
func (l *Log) lock() (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(context.Background(), l.lockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(l.dir, "journal.lock"), flock.SetPermissions(0o600))
	_, err := lock.TryLockContext(ctx, lockRetry)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another process has held %s for %v (resume or end it)", lock.Path(), l.lockTimeout)
	}
	return lock, err
}
