package queue

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

// Whoever watches keeps setting a file's time. Unlike a lock, that also ends if the process is suspended.
const (
	watchedFile   = "watched"
	watchInterval = 500 * time.Millisecond
	// watchLifetime bridges the reload of a page.
	watchLifetime = 5 * time.Second
)

// Watch is [Queue.List] for a person who is looking. It returns once the questions are not those in seen,
// or ctx is done.
func (q Queue) Watch(ctx context.Context, seen []string) ([]Question, error) {
	isNew := func(question Question) bool { return !slices.Contains(seen, question.ID) }
	for {
		if err := q.markWatched(); err != nil {
			return nil, err
		}
		all, err := q.List()
		if err != nil || len(all) != len(seen) || slices.ContainsFunc(all, isNew) {
			return all, err
		}
		select {
		case <-ctx.Done():
			return all, nil
		case <-time.After(watchInterval):
		}
	}
}

func (q Queue) markWatched() error {
	err := os.Chtimes(q.path(watchedFile), time.Time{}, time.Now())
	if errors.Is(err, fs.ErrNotExist) {
		return statefile.Write(q.path(watchedFile), nil)
	}
	return err
}

// IsWatched reports whether any process is in [Queue.Watch], or was a moment ago.
func (q Queue) IsWatched() bool { return q.WatchedWithin(watchLifetime) }

// WatchedWithin reports whether any process has been in [Queue.Watch] so lately.
func (q Queue) WatchedWithin(period time.Duration) bool {
	info, err := os.Stat(q.path(watchedFile))
	return err == nil && time.Since(info.ModTime()).Abs() < period
}
