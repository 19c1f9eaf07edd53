package protect

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
)

// The store's bounds on held changes. Nothing is dropped to make room, or a command could push out
// an edit of the user's. What does not fit stays in the workspace, under a name that runs nothing.
const (
	maxHeld      = 2000
	maxHeldBytes = 256 << 20
)

var errFull = errors.New("the store of held changes is full")

// Kinds of held change.
const (
	HeldFile     = "file"
	HeldLink     = "link"
	HeldSettings = "git-settings"
	HeldRemoval  = "removal"
)

// A Held is a change that was taken back.
type Held struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Path string    `json:"path"`
	// Kind is HeldFile, HeldLink, HeldSettings or HeldRemoval.
	Kind string `json:"kind"`
	Why  string `json:"why"`
	// Keys are the git settings that were changed.
	Keys []string    `json:"keys,omitempty"`
	Mode fs.FileMode `json:"mode"`
	// Content is the file's, the link's target, or the git settings as a configuration file.
	Content []byte `json:"content,omitempty"`
}

// A heldRecord is a Held as it is stored.
type heldRecord struct {
	Held
	File storedPath `json:"file"`
	// Top is the protected folder or file that File is in, and Root the root above that.
	Top  storedPath `json:"top"`
	Root storedPath `json:"root"`
	// GitKeys are Keys in full.
	GitKeys []storedPath `json:"git_keys,omitempty"`
	// Left identifies the version that took the change's place.
	Left string `json:"left,omitempty"`
	// Index is the git index that tracks the file, as Tracked.
	Index   storedPath `json:"index,omitempty"`
	Tracked storedPath `json:"tracked,omitempty"`
}

// room is what the store has left for held changes.
type room struct{ count, bytes int64 }

func (s Store) room() *room {
	left := &room{maxHeld, maxHeldBytes}
	for _, info := range list(s.path("held")) {
		left.count, left.bytes = left.count-1, left.bytes-info.Size()
	}
	return left
}

// hold keeps a change, and gives it its id. The same change, made twice, is kept once.
func (s Store) hold(record *heldRecord, left *room) error {
	record.Path, record.Time = string(record.File), time.Now()
	record.ID = hashOf(record.Path, record.Kind, record.Mode.String(), fmt.Sprint(record.GitKeys),
		sum(record.Content))[:12]
	if _, err := os.Stat(s.path("held", record.ID)); err != nil {
		encoded, err := json.Marshal(record)
		if err != nil {
			return err
		}
		if left.count < 1 || left.bytes < int64(len(encoded)) {
			return errFull
		}
		left.count, left.bytes = left.count-1, left.bytes-int64(len(encoded))
	}
	return statefile.Save(s.path("held", record.ID), storeFormat, record)
}

func (s Store) record(id string) (heldRecord, error) {
	notFound := abi.Errorf(abi.Invalid, "no change is held as %q", id).WithHint("`hermbox held` lists them")
	if id == "" || strings.Trim(id, "0123456789abcdef") != "" {
		return heldRecord{}, notFound
	}
	record, err := statefile.Load[heldRecord](s.path("held", id), storeFormat)
	if errors.Is(err, fs.ErrNotExist) {
		return heldRecord{}, notFound
	}
	record.Path = string(record.File)
	return record, err
}

// List returns the held changes without their content, oldest first, and an error for each that
// cannot be read.
func (s Store) List() (all []Held, unreadable []error) {
	for _, info := range list(s.path("held")) {
		record, err := s.record(info.Name())
		if err != nil {
			unreadable = append(unreadable, err)
			continue
		}
		record.Content = nil
		all = append(all, record.Held)
	}
	slices.SortFunc(all, func(a, b Held) int { return a.Time.Compare(b.Time) })
	return all, unreadable
}

// Get returns one held change.
func (s Store) Get(id string) (Held, error) {
	record, err := s.record(id)
	return record.Held, err
}

// Drop deletes a held change.
func (s Store) Drop(id string) error {
	record, err := s.record(id)
	if err != nil && !errors.Is(err, statefile.ErrDamaged) {
		return err
	}
	if err := record.showToGit(); err != nil {
		return err
	}
	return os.Remove(s.path("held", id))
}

// Count returns how many changes are held, and reads none of them.
func (s Store) Count() int { return len(list(s.path("held"))) }
