package protect

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/hermbox/hermbox/internal/protect/gitfile"
)

// Restore applies a held change, and has every watcher trust it. If that replaces a file which has
// changed since, the file is held in turn, and Restore returns its id.
func (s Store) Restore(ctx context.Context, id string) (replaced string, _ error) {
	record, err := s.record(id)
	if err != nil {
		return "", err
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if replaced, err = s.apply(record); err != nil {
		return "", fmt.Errorf("restoring %q: %w", record.Path, err)
	}
	return replaced, errors.Join(record.showToGit(), os.Remove(s.path("held", id)))
}

func (s Store) apply(record heldRecord) (replaced string, _ error) {
	now, err := look(record.Path, maxFile, nil)
	if err != nil {
		return "", err
	}
	if now.Type == typeOther {
		return "", errors.New("what is there now is too large to keep, or is no file; move it away first")
	}
	put := replacement{link: record.Kind == HeldLink, mode: record.Mode, content: record.Content}
	if record.Kind == HeldSettings {
		if put.content, err = mergeSettings(now, record); err != nil {
			return "", err
		}
	} else if now.Type != "" && now.identity() != record.Left && now.Sum != sum(record.Content) {
		old := record
		old.Kind, old.Mode, old.Content = now.Type, now.Mode, now.content
		old.Why = "restoring " + record.ID + " replaced it"
		if err := s.hold(&old, s.room()); err != nil {
			return "", err
		}
		replaced = old.ID
	}

	v := version{Type: typeFile, Mode: put.mode, Sum: sum(put.content)}
	if put.link {
		v.Type = typeLink
	}
	if record.Kind == HeldRemoval {
		v = version{}
	}
	if err := s.learn(string(record.Root), atPath(record.Path, v)...); err != nil {
		return "", err
	}
	if record.Kind == HeldRemoval {
		return replaced, unlink(record.Path, 0)
	}
	if err := put.put(record.Path); err != nil {
		return "", err
	}
	stat, err := lstat(record.Path)
	if err != nil {
		return "", err
	}
	return replaced, s.learn(string(record.Root), restored(record.Path, stat)...)
}

// mergeSettings returns the configuration as it is now, with the held values for the held keys.
func mergeSettings(now sighting, record heldRecord) ([]byte, error) {
	if now.Type != typeFile {
		return nil, errors.New("the configuration is no longer there")
	}
	config, err := gitfile.ParseConfig(now.content)
	if err != nil {
		return nil, err
	}
	held, err := gitfile.ParseConfig(record.Content)
	if err != nil {
		return nil, err
	}
	isHeld := func(entry gitfile.Entry) bool { return slices.Contains(record.GitKeys, storedPath(entry.Key)) }
	return config.Edit(isHeld, held.Entries), nil
}
