package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/hermbox/hermbox/internal/statefile"
)

// A FileDiff is one path's part of a unified diff. Its text is raw: mask it, and make it safe for a terminal.
type FileDiff struct {
	Path string // as in [PathChange]
	Text string
}

// Beyond these sizes, of one file and of all in a change, a diff only says that files differ.
const (
	maxDiffFile  = 1 << 20
	maxDiffTotal = 32 << 20
)

// Diff shows the files and links of the change that [Workspace.Change] returns. With paths, which are as in
// [PathChange], it shows only those at or under them.
func (w *Workspace) Diff(ctx context.Context, id int, paths ...string) (diffs []FileDiff, err error) {
	err = w.withLock(ctx, func(w *locked) error {
		r, err := w.findRecord(id, notOutside)
		if err != nil {
			return err
		}
		files, _ := w.listed(r)
		budget := int64(maxDiffTotal)
		for _, e := range files {
			name := w.shown(e.path)
			picks := func(path string) bool { return path == "." || within(name, path) }
			if !e.old.hasText() && !e.new.hasText() || len(paths) > 0 && !slices.ContainsFunc(paths, picks) {
				continue
			}
			text, err := w.diff(ctx, e, name, &budget)
			if err != nil {
				return err
			}
			diffs = append(diffs, FileDiff{name, text})
		}
		return nil
	})
	return diffs, err
}

func (e entry) hasText() bool { return e.typ == regular || e.typ == symlink }

func (w *locked) diff(ctx context.Context, e edit, name string, budget *int64) (string, error) {
	a, b := quoteName("a/"+strings.TrimPrefix(name, "/")), quoteName("b/"+strings.TrimPrefix(name, "/"))
	head := fmt.Sprintf("diff --git %s %s\n", a, b)
	switch {
	case !e.old.hasText():
		head, a, e.old = head+fmt.Sprintf("new file mode %o\n", e.new.gitMode()), "/dev/null", entry{}
	case !e.new.hasText():
		head, b, e.new = head+fmt.Sprintf("deleted file mode %o\n", e.old.gitMode()), "/dev/null", entry{}
	case e.old.gitMode() != e.new.gitMode():
		head += fmt.Sprintf("old mode %o\nnew mode %o\n", e.old.gitMode(), e.new.gitMode())
	}
	summary := func(kind string) string {
		return fmt.Sprintf("%s%s %s and %s differ (%d bytes, now %d)\n",
			head, kind, a, b, e.old.stamp.size, e.new.stamp.size)
	}
	switch size := max(e.old.stamp.size, e.new.stamp.size); {
	case e.onlyMode():
		return head, nil
	case e.old.omitted != "" || e.new.omitted != "" || size > min(maxDiffFile, *budget):
		return summary("Files"), nil
	default:
		*budget -= size
	}
	old, oldErr := w.textOf(ctx, e.old)
	now, newErr := w.textOf(ctx, e.new)
	switch err := errors.Join(oldErr, newErr); {
	case errors.Is(err, statefile.ErrDamaged):
		return summary("Damaged copies of"), nil
	case err != nil:
		return "", err
	case bytes.IndexByte(old, 0) >= 0 || bytes.IndexByte(now, 0) >= 0:
		return summary("Binary files"), nil
	}
	text, err := udiff.ToUnified(a, b, string(old), udiff.Lines(string(old), string(now)), udiff.DefaultContextLines)
	return head + text, err
}

func (w *locked) textOf(ctx context.Context, e entry) ([]byte, error) {
	if e.typ == symlink {
		return []byte(e.content), nil
	}
	return w.objects.read(ctx, e)
}

func (e entry) gitMode() uint32 {
	if e.typ == symlink {
		return 0o120000
	}
	return 0o100000 | e.mode
}

// quoteName keeps a name on its line.
func quoteName(name string) string {
	if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}
