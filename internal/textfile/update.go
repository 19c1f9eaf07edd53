package textfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	lockTimeout = 30 * time.Second
	lockRetry   = 5 * time.Millisecond
)

// Update atomically replaces a file's text with what edit makes of it, while
// holding off other calls in any process. The result is UTF-8. It keeps its
// line ends, its owner, those of its permissions that are in allowed, and any
// symbolic link that leads to it. A new file is private. An edit that would change a line with
// unreadable bytes is refused.
func Update(path string, allowed fs.FileMode, edit func(text string) (string, error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := lockFor(path)
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return fmt.Errorf("waiting for the lock on %s: %w", lock.Path(), err)
	}
	defer lock.Close()

	file := Read(path)
	before, err := file.Text()
	if err != nil {
		return err
	}
	after, err := edit(before)
	if err != nil {
		return err
	}
	perm := fs.FileMode(0o600)
	old, err := os.Stat(path)
	if err == nil {
		perm = old.Mode().Perm()
	}
	if after == before && perm&allowed == perm {
		return nil
	}
	if err := checkUnreadableKept(file.data, before, after); err != nil {
		return err
	}
	if bytes.Contains(file.data, []byte("\r\n")) {
		after = strings.ReplaceAll(after, "\n", "\r\n")
	}
	switch {
	case perm&0o200 == 0:
		return errors.New("the file is read-only; make it writable first")
	case len(after) > MaxSize:
		return errors.New("the file would pass the limit of 1 MiB")
	}
	return replace(path, after, perm&allowed, old)
}

// checkUnreadableKept fails unless after has every line of before that could not be read, byte
// for byte. before is the text of data.
func checkUnreadableKept(data []byte, before, after string) error {
	// The UTF-16 decoder puts U+FFFD in place of what it cannot read, so that cannot be kept.
	replaced := !bytes.Contains(data, []byte("\ufffd"))
	kept := map[string]bool{}
	for line := range strings.SplitSeq(after, "\n") {
		kept[line] = true
	}
	for i, line := range strings.Split(before, "\n") {
		if (!utf8.ValidString(line) && !kept[line]) || (replaced && strings.Contains(line, "\ufffd")) {
			return &LineError{Line: i + 1, Cause: StrayByte}
		}
	}
	return nil
}
