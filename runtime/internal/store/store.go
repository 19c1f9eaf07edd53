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

	// Place and Fingerprint are digests of those in the backend's plan.
	Place       string `json:"place"`
	Fingerprint string `json:"fingerprint"`

	// Ready is set when create has returned, and Stopped when cleanup has. With neither,
	// part of the sandbox may exist.
	Ready   bool `json:"ready"`
	Stopped bool `json:"stopped"`
	// Life is new each time that the sandbox is created.
	Life  string `json:"life,omitempty"`
	State string `json:"state,omitempty"`
	Home  string `json:"home,omitempty"`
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

// Sandboxes returns every sandbox's record.
func (s Store) Sandboxes() (all []Sandbox, _ error) {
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
	return statefile.Save(s.sandboxFile(record.ID), format, record)
}

func (s Store) lockFile(id string) string { return filepath.Join(s.Dir(id), "lock") }

// LockSandbox keeps other processes from creating or cleaning up a sandbox.
func (s Store) LockSandbox(ctx context.Context, id string) (unlock func(), err error) {
	return statefile.Lock(ctx, s.lockFile(id))
}

// ForgetSandbox deletes a sandbox's record, and nothing else.
func (s Store) ForgetSandbox(id string) error { return os.Remove(s.sandboxFile(id)) }

// RemoveSandbox deletes a sandbox's directory, with its sessions and files.
func (s Store) RemoveSandbox(id string) error { return statefile.RemoveAll(s.Dir(id)) }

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
	path := filepath.Join(string(s), "salt")
	if salt, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return string(salt), err
	}
	unlock, err := statefile.Lock(context.Background(), path+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if salt, err := os.ReadFile(path); err == nil {
		return string(salt), nil
	}
	salt := rand.Text()
	return salt, statefile.Write(path, []byte(salt))
}
