package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

const cacheFormat = 1

// A sentCache records what a sandbox has been sent. Its maps are by a file's path from the
// profile, quoted, since JSON would change one that is not UTF-8.
type sentCache struct {
	Generation string `json:"life"`
	Base       string `json:"base"`
	// Files has the version of each file that has been dealt with in that generation, followed by
	// a suffix if it was left out and is to be looked at again.
	Files map[string]string `json:"files"`
	// Wrote has what sync put at each path, which is all that it may replace or delete. There
	// are two while the outcome of an upload is unknown. It is nil in the oldest records.
	Wrote map[string][]sentFile `json:"wrote"`
}

const (
	withheldSuffix = " withheld" // it holds a secret
	blockedSuffix  = " blocked"  // something of the sandbox's is in its place
	// unreadVersion stands for any version that could not be read, so that a file that keeps
	// growing gets one notice.
	unreadVersion = "unread"
)

func versionOf(e transfer.Entry) string {
	return fmt.Sprintf("%d %o %d", e.Size, e.Mode, e.Modified.UnixNano())
}

// A sentFile is one content that sync wrote.
type sentFile struct {
	Size   int64  `json:"size"`
	Digest string `json:"digest,omitempty"`
	// A file that was sent before digests were kept, and has since changed on this machine,
	// is known by its size, its mode, and a time before which it was written.
	Mode   fs.FileMode `json:"mode,omitempty"`
	Before time.Time   `json:"before,omitzero"`
}

// wrote reports whether a file in the sandbox is still as sync left it.
func (s sentCache) wrote(key string, there transfer.Entry, id transfer.Identity) bool {
	return id.Digest != "" && slices.ContainsFunc(s.Wrote[key], func(sent sentFile) bool {
		if sent.Digest != "" {
			return sent.Digest == id.Digest
		}
		return sent.Size == there.Size && sent.Mode == there.Mode && !id.Modified.IsZero() &&
			!id.Modified.After(sent.Before)
	})
}

// loadSentCache returns the record, and when it was saved. A damaged one is empty.
func loadSentCache(t sandbox.Target) (sentCache, time.Time, error) {
	// The oldest records are all with their sandbox.
	for _, dir := range []string{t.DirForRemoteFiles(), t.Spec.Dir} {
		file := filepath.Join(dir, "cache.json")
		info, err := os.Stat(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return sentCache{}, time.Time{}, err
		}
		sent, err := statefile.Load[sentCache](file, cacheFormat)
		if errors.Is(err, statefile.ErrDamaged) {
			err = nil
		}
		return sent, info.ModTime(), err
	}
	return sentCache{}, time.Time{}, nil
}

func saveSentCache(t sandbox.Target, sent sentCache) error {
	return statefile.Save(filepath.Join(t.DirForRemoteFiles(), "cache.json"), cacheFormat, sent)
}
