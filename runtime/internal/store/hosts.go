package store

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/internal/statefile"
)

// grantedHosts maps the name of a session's file to the hosts that a person allowed for it.
type grantedHosts map[string][]string

func (s Store) hostsFile(sandbox string) string { return filepath.Join(s.Dir(sandbox), "hosts.json") }

func (s Store) loadHosts(sandbox string) (grantedHosts, error) {
	granted, err := statefile.Load[grantedHosts](s.hostsFile(sandbox), format)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, statefile.ErrDamaged) || err == nil && granted == nil {
		return grantedHosts{}, nil
	}
	return granted, err
}

// GrantedHosts returns the hosts that were allowed for any open session. Sessions in one sandbox
// share its network.
func (s Store) GrantedHosts(sandbox string) ([]string, error) {
	granted, err := s.loadHosts(sandbox)
	hosts := slices.Concat(slices.Collect(maps.Values(granted))...)
	slices.Sort(hosts)
	return slices.Compact(hosts), err
}

// GrantHost allows a host until the session is removed.
func (s Store) GrantHost(ctx context.Context, sandbox, session, host string) error {
	return s.updateHosts(ctx, sandbox, func(granted grantedHosts) {
		key := filepath.Base(s.sessionFile(sandbox, session))
		granted[key] = append(granted[key], host)
	})
}

// RevokeHosts ends what was allowed for a session.
func (s Store) RevokeHosts(ctx context.Context, sandbox, session string) error {
	if _, err := os.Lstat(s.hostsFile(sandbox)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.updateHosts(ctx, sandbox, func(granted grantedHosts) {
		delete(granted, filepath.Base(s.sessionFile(sandbox, session)))
	})
}

func (s Store) updateHosts(ctx context.Context, sandbox string, change func(grantedHosts)) error {
	unlock, err := statefile.Lock(ctx, s.hostsFile(sandbox)+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	granted, err := s.loadHosts(sandbox)
	if err != nil {
		return err
	}
	change(granted)
	defer s.noteChange()
	return statefile.Save(s.hostsFile(sandbox), format, granted)
}
