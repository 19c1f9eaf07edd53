// Package capture keeps the start and the end of a stream in bounded memory, and a
// fuller copy on disk.
package capture

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"
)

// Limits on the copies on disk.
const (
	maxSpool      = 16 << 20
	maxSpoolFiles = 32
	spoolLifetime = 7 * 24 * time.Hour
)

// A Buffer keeps the first 40% and the last 60% of its limit. Writes never fail, so
// that a full disk cannot end a command.
type Buffer struct {
	dir, suffix string
	head, tail  int

	kept  []byte // the head, then at least the tail
	total int64

	spool    *os.File
	spoolErr error
}

// New returns a buffer whose copy, if it needs one, is a file in dir that ends in suffix.
func New(limit int, dir, suffix string) *Buffer {
	head := limit * 2 / 5
	return &Buffer{dir: dir, suffix: suffix, head: head, tail: limit - head}
}

// KeepOffDisk makes b do without a copy.
func (b *Buffer) KeepOffDisk() { b.dir = "" }

func (b *Buffer) truncated() bool { return b.total > int64(b.head+b.tail) }

func (b *Buffer) Write(p []byte) (int, error) {
	written, overflowed := b.total, b.truncated()
	b.total += int64(len(p))
	if b.truncated() && b.dir != "" {
		if !overflowed {
			b.openSpool()
			b.writeSpool(b.kept, 0)
		}
		b.writeSpool(p, written)
	}
	b.kept = append(b.kept, p...)
	// Letting the tail grow to twice its size keeps the copying linear.
	if len(b.kept) > b.head+2*b.tail {
		b.kept = append(b.kept[:b.head], b.kept[len(b.kept)-b.tail:]...)
	}
	return len(p), nil
}

func (b *Buffer) openSpool() {
	if b.spoolErr = os.MkdirAll(b.dir, 0o700); b.spoolErr == nil {
		prune(b.dir)
		b.spool, b.spoolErr = os.CreateTemp(b.dir, time.Now().UTC().Format("20060102-150405.000-*")+b.suffix)
	}
}

func (b *Buffer) writeSpool(p []byte, offset int64) {
	if b.spoolErr == nil && offset < maxSpool {
		_, b.spoolErr = b.spool.Write(p[:min(int64(len(p)), maxSpool-offset)])
	}
}

// prune makes room for one more copy. Names sort by age.
func prune(dir string) {
	entries, _ := os.ReadDir(dir) // creating the copy reports a bad directory
	for i, entry := range entries {
		info, err := entry.Info()
		if len(entries)-i >= maxSpoolFiles || err == nil && time.Since(info.ModTime()) > spoolLifetime {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// A Result is what a [Buffer] kept.
type Result struct {
	// Text has a line in place of what was left out.
	Text      string
	Truncated bool
	// Path is the copy of a truncated stream's first [maxSpool] bytes, unless Err says
	// why there is none.
	Path string
	Err  error
}

// Finish ends the stream.
func (b *Buffer) Finish() Result {
	if !b.truncated() {
		return Result{Text: string(b.kept)}
	}
	head, tail := wholeCharacters(b.kept[:b.head], b.kept[len(b.kept)-b.tail:])
	result := Result{
		Text:      fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", head, b.total-int64(len(head)+len(tail)), tail),
		Truncated: true,
		Err:       b.spoolErr,
	}
	if b.spool != nil {
		if result.Err = errors.Join(result.Err, b.spool.Close()); result.Err == nil {
			result.Path = b.spool.Name()
		} else {
			os.Remove(b.spool.Name())
		}
	}
	return result
}

// wholeCharacters drops the pieces of the characters that the cuts went through.
func wholeCharacters(head, tail []byte) (_, _ []byte) {
	for i := len(head) - 1; i >= max(0, len(head)-utf8.UTFMax); i-- {
		if utf8.RuneStart(head[i]) {
			if !utf8.FullRune(head[i:]) {
				head = head[:i]
			}
			break
		}
	}
	if start := slices.IndexFunc(tail[:min(len(tail), utf8.UTFMax)], utf8.RuneStart); start > 0 {
		tail = tail[start:]
	}
	return head, tail
}
