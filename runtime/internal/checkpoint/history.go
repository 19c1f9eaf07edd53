package checkpoint

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
)

// A record is a change as it is stored: a frame that says what it is, and a frame of edits.
type record struct {
	Change      // without Paths
	redo   bool // it is an undo that brought a change back
	first  int  // if it was merged, the first ID that it replaces. A kill may have left some of those.

	edits []edit
	repos map[string]string // what happened to each git directory, in words
	size  int64
}

func (w *locked) changeFile(id int) string { return w.file(changesDir + "/" + strconv.Itoa(id)) }

func (w *locked) newRecord(ctx context.Context, cause Cause, edits []edit) *record {
	id := w.index.lastID + 1
	if ahead := w.idsAhead(); len(ahead) > 0 {
		id = ahead[len(ahead)-1] + 1
	}
	return &record{
		Change: Change{ID: id, Time: time.Now(), Cause: cause, Roots: w.roots},
		edits:  edits, repos: w.describeRepos(ctx, edits),
	}
}

// changeIDs returns the oldest first.
func (w *locked) changeIDs() ([]int, error) {
	files, err := os.ReadDir(w.file(changesDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []int
	for _, file := range files {
		if id, err := strconv.Atoi(file.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

func (w *locked) saveRecord(path string, r *record) error {
	var head, body encoder
	head.small(r.ID)
	head.int(r.Time.UnixNano())
	for _, text := range []string{string(r.Kind), r.Session, r.Text, r.Job} {
		head.text(text)
	}
	head.small(r.Undoes)
	head.small(r.Merged)
	head.small(r.first)
	head.bool(r.redo)
	for _, root := range r.Roots {
		head.text(root)
	}
	body.small(len(r.repos))
	for repo, note := range r.repos {
		body.text(repo)
		body.text(note)
	}
	for _, e := range r.edits {
		body.text(e.path)
		body.entry(e.old)
		body.entry(e.new)
		body.small(e.repo)
		body.bool(e.movedIn)
		body.text(e.from)
	}
	data := body.frame(head.frame(nil))
	r.size = int64(len(data)) + blockSize
	if err := w.store.beforeStep(); err != nil {
		return err
	}
	return statefile.Write(path, data)
}

// loadRecord reads the edits only if asked to.
func loadRecord(path string, withEdits bool) (*record, error) {
	data, size, err := readRecord(path, withEdits)
	if err != nil {
		return nil, err
	}
	head, rest, headOK := nextFrame(data)
	body, _, bodyOK := nextFrame(rest)
	if !headOK || withEdits && !bodyOK {
		return nil, fmt.Errorf("%s is %w", path, statefile.ErrDamaged)
	}
	r := &record{size: size + blockSize, repos: map[string]string{}}
	r.ID, r.Time = head.small(), time.Unix(0, head.int())
	r.Cause = Cause{Kind: Kind(head.text()), Session: head.text(), Text: head.text(), Job: head.text()}
	r.Undoes, r.Merged, r.first, r.redo = head.small(), head.small(), head.small(), head.bool()
	for head.more() {
		r.Roots = append(r.Roots, head.text())
	}
	if !withEdits {
		return r, nil
	}
	for range body.small() {
		repo := body.text()
		r.repos[repo] = body.text()
	}
	for body.more() {
		r.edits = append(r.edits, edit{body.text(), body.entry(), body.entry(), body.small(), body.bool(), body.text()})
	}
	return r, nil
}

func readRecord(path string, whole bool) (data []byte, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	if size, err = file.Seek(0, io.SeekEnd); err != nil {
		return nil, 0, err
	}
	wanted := size
	if length := make([]byte, 4); !whole {
		_, _ = file.ReadAt(length, 0) // the frame's check fails if this does
		wanted = min(size, frameHeader+int64(binary.LittleEndian.Uint32(length)))
	}
	data, err = readUpTo(io.NewSectionReader(file, 0, wanted), wanted)
	return data, size, err
}

// newestFirst gives the records without their edits. A damaged one comes as an error, with its ID.
func (w *locked) newestFirst() iter.Seq2[*record, error] {
	return func(yield func(*record, error) bool) {
		ids, err := w.changeIDs()
		if err != nil {
			yield(&record{}, err)
			return
		}
		undone := map[int]bool{}
		replacedFrom := math.MaxInt
		for _, id := range slices.Backward(ids) {
			if id >= replacedFrom {
				continue
			}
			r, err := loadRecord(w.changeFile(id), false)
			if err != nil {
				r = &record{Change: Change{ID: id}}
			}
			if r.first != 0 {
				replacedFrom = r.first
			}
			if r.Undone = undone[id]; !r.Undone {
				undone[r.Undoes] = true
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// findRecord returns the change with this ID, or if that is 0 the newest that wanted picks.
func (w *locked) findRecord(id int, wanted func(*record) bool) (*record, error) {
	for r, err := range w.newestFirst() {
		if id != 0 && r.ID != id || id == 0 && err == nil && !wanted(r) {
			continue
		}
		if err == nil {
			r, err = w.withEdits(r)
		}
		if errors.Is(err, statefile.ErrDamaged) {
			err = abi.Errorf(abi.Internal, "%w", err).WithHint("name another change by its number")
		}
		return r, err
	}
	if id != 0 {
		return nil, failure(ErrNoChange, abi.Invalid, "list the changes to see their numbers",
			"there is no change %d in this workspace", id)
	}
	return nil, failure(ErrNoChange, abi.Invalid, "", "there is no such change in this workspace")
}

func (w *locked) withEdits(head *record) (*record, error) {
	r, err := loadRecord(w.changeFile(head.ID), true)
	if err == nil {
		r.Undone = head.Undone
	}
	return r, err
}

// A Filter picks changes from the history.
type Filter struct {
	Session string // only this session's
	Outside bool   // also those made between commands
	Limit   int    // at most this many, unless it is 0
	NoPaths bool   // leave Paths empty, which is quicker
}

func (f Filter) picks(r *record) bool {
	return (f.Outside || r.Kind != Outside) && (f.Session == "" || r.Session == f.Session)
}

// History returns changes, the newest first. It leaves out those that are damaged.
func (w *Workspace) History(ctx context.Context, filter Filter) (changes []Change, err error) {
	err = w.withLock(ctx, func(w *locked) error {
		for r, err := range w.newestFirst() {
			if err == nil && !filter.picks(r) {
				continue
			}
			if err == nil && !filter.NoPaths {
				r, err = w.withEdits(r)
			}
			if errors.Is(err, statefile.ErrDamaged) {
				continue
			}
			if err != nil {
				return err
			}
			if changes = append(changes, w.present(r)); len(changes) == filter.Limit {
				break
			}
		}
		return nil
	})
	return changes, err
}

// Change returns one change. ID 0 is the newest that was not made between commands.
func (w *Workspace) Change(ctx context.Context, id int) (change Change, err error) {
	err = w.withLock(ctx, func(w *locked) error {
		r, err := w.findRecord(id, notOutside)
		if err == nil {
			change = w.present(r)
		}
		return err
	})
	return change, err
}

func notOutside(r *record) bool { return r.Kind != Outside }
