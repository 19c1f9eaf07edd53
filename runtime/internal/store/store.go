// Package store keeps the records of sandboxes and of their sessions:
//
//	sandboxes/ID/sandbox.json
//	sandboxes/ID/sessions/HASH.json
//
// A session's state comes from its sandbox and is never used in another, so it is
// filed under that sandbox.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/internal/statefile"
)

// format is the version of both kinds of record.
const format = 1

// A Store is a directory of sandboxes.
type Store string

// Dir returns a sandbox's directory, which its backend may use too.
func (s Store) Dir(id string) string { return filepath.Join(string(s), id) }

// A Sandbox is recorded before it is created, so that a crash leaks none.
type Sandbox struct {
	ID         string `json:"id"`
	Backend    string `json:"backend"`
	Workspace  string `json:"workspace,omitempty"`
	Persistent bool   `json:"persistent"`

	// Profile is the path of the profile that owns the sandbox. Foreign is set if that is
	// another, of which this one is a copy. The first release wrote neither.
	Profile string `json:"profile,omitempty"`
	Foreign bool   `json:"foreign,omitempty"`

	// Place, Identity and Fingerprint are digests of those in the backend's plan. Identity
	// includes the session, if the sandbox is one session's.
	// OtherPlaces have turned out to be the same as Place.
	Place       string   `json:"place"`
	OtherPlaces []string `json:"other_places,omitempty"`
	Identity    string   `json:"identity,omitempty"`
	Fingerprint string   `json:"fingerprint"`

	// Ready is set when create has returned, and Stopped when cleanup has. With neither,
	// part of the sandbox may exist.
	Ready   bool `json:"ready"`
	Stopped bool `json:"stopped"`
	// Generation is new each time that the sandbox is created.
	Generation string `json:"life,omitempty"`
	State      string `json:"state,omitempty"`
	Home       string `json:"home,omitempty"`
	// Transient is set if every command in this generation has had it end with its processes.
	Transient bool `json:"transient,omitempty"`
	// TempCleared is set if files in its temporary directory went when it was stopped while idle.
	TempCleared bool `json:"temp_cleared,omitempty"`
}

// IsAt reports whether the digest of a place leads to the sandbox.
func (s Sandbox) IsAt(place string) bool {
	return s.Place == place || slices.Contains(s.OtherPlaces, place)
}

func (s Store) sandboxFile(id string) string { return filepath.Join(s.Dir(id), "sandbox.json") }

// Sandbox returns a sandbox's record, and whether it has one that can be read.
func (s Store) Sandbox(id string) (Sandbox, bool, error) {
	record, err := statefile.Load[Sandbox](s.sandboxFile(id), format)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, statefile.ErrDamaged) {
		// Creating a sandbox again attaches to the one that has its ID.
		return Sandbox{}, false, nil
	}
	return record, err == nil, err
}

// Sandboxes returns the records of the profile's own sandboxes.
func (s Store) Sandboxes() ([]Sandbox, error) {
	all, err := s.AllSandboxes()
	return slices.DeleteFunc(all, func(record Sandbox) bool { return record.Foreign }), err
}

// AllSandboxes returns every record, foreign ones too.
func (s Store) AllSandboxes() (all []Sandbox, _ error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if record, ok, err := s.Sandbox(entry.Name()); err != nil {
			return nil, err
		} else if ok {
			all = append(all, record)
		}
	}
	return all, nil
}

// SaveSandbox writes a record. The caller holds the sandbox's lock.
func (s Store) SaveSandbox(record Sandbox) error {
	defer s.noteChange()
	return statefile.Save(s.sandboxFile(record.ID), format, record)
}

func (s Store) lockFile(id string) string { return filepath.Join(s.Dir(id), "lock") }

// LockSandbox keeps other processes from creating or cleaning up a sandbox.
func (s Store) LockSandbox(ctx context.Context, id string) (unlock func(), err error) {
	return statefile.Lock(ctx, s.lockFile(id))
}

// ForgetSandbox deletes a sandbox's record, and nothing else.
func (s Store) ForgetSandbox(id string) error {
	defer s.noteChange()
	return os.Remove(s.sandboxFile(id))
}

// RemoveSandbox deletes a sandbox's directory, with its sessions and files.
func (s Store) RemoveSandbox(id string) error {
	defer s.noteChange()
	return statefile.RemoveAll(s.Dir(id))
}

// RemoveFiles deletes what a backend keeps in a sandbox's directory.
func (s Store) RemoveFiles(id string) error {
	entries, err := os.ReadDir(s.Dir(id))
	for _, entry := range entries {
		if !slices.Contains([]string{"sandbox.json", "sessions", "jobs", "lock", "used", "held"}, entry.Name()) {
			err = errors.Join(err, statefile.RemoveAll(filepath.Join(s.Dir(id), entry.Name())))
		}
	}
	return err
}

// Salt returns a random value that the store keeps for good. It goes into sandboxes' IDs,
// since two people who share a cloud account may well have the same uid and home.
func (s Store) Salt() (string, error) {
	path := s.file("salt")
	if salt, err := s.ReadSalt(); !errors.Is(err, fs.ErrNotExist) {
		return salt, err
	}
	unlock, err := statefile.Lock(context.Background(), path+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if salt, err := s.ReadSalt(); err == nil {
		return salt, nil
	}
	salt := rand.Text()
	return salt, statefile.Write(path, []byte(salt))
}
