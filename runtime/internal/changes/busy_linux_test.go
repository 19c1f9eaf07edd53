package changes

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

func TestAServersFilesStayOutOfTheHistory(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.ask(sayCover, nil)
	f.recorder.writers.background = []*writer{{Kind: Background, Session: "s"}}
	open, err := os.Create(f.root + "/dev.db")
	f.check(err)
	defer open.Close()
	serve := func() {
		f.shell("echo line >>server.log")
		_, err := open.WriteString("row")
		f.check(err)
	}
	serve()
	f.ask(sayScan, nil)
	for range 3 {
		serve()
		f.check(f.recorder.recordAll(onSchedule))
	}
	if all := f.history(); len(all) != 1 {
		t.Errorf("got %+v", all)
	}

	// The control: they are held as they are before something is destroyed.
	if f.ask(sayCover, nil); len(f.history()) != 2 || len(f.history()[0].Paths) != 2 {
		t.Errorf("got %+v", f.history())
	}
	f.changes("own.log", func() { serve(); f.shell("echo line >own.log") })
	if last := f.history()[0]; len(last.Paths) != 1 {
		t.Errorf("got %+v", last)
	}
	f.runs("rm server.log", "server.log")
}

func TestApprovalIsPromisedAWriteThatCausedNoEvent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.ask(sayCover, nil)
	f.shell("ln a/deep/file ../link; echo unseen >../link")
	f.recorder.scanned = time.Now().Add(-24 * time.Hour)
	if f.ask(sayCover, nil); len(f.history()) != 1 {
		t.Errorf("got %+v", f.history())
	}
}

func TestAJobThatEndedUnseenIsNotGivenAPersonsEdit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.ask(sayCover, nil)
	ref := &f.request.Writer.Sandbox
	ref.ID, ref.Jailed = "second", true
	f.check(os.MkdirAll(ref.Store.Dir(ref.ID), 0o700))
	unlock, err := ref.Store.CreateJob(t.Context(),
		store.Job{ID: "job-aaaaaaaaaa", Sandbox: ref.ID, Session: "s", State: shell.JobRunning})
	f.check(err)
	unlock()
	f.shell("echo mine >a/deep/file")
	f.ask(sayBegin, nil)
	if last := f.history()[0]; !kindOf(last).MayBeAPersons() || last.Job == "" {
		t.Errorf("got %+v", last)
	}
}

func TestABareUndoDoesNotGuessWhileChangesAreUnrecorded(t *testing.T) {
	t.Parallel()
	h := &History{unrecorded: checkpoint.ErrNoSpace, setup: setup{Roots: []string{"/project"}}}
	if _, err := h.Undo(t.Context()); err == nil || !strings.Contains(err.Error(), "not recorded") {
		t.Errorf("got %v", err)
	}
	h.query.ID = 1 // the control
	if _, err := h.Undo(t.Context()); !errors.Is(err, ErrNone) {
		t.Errorf("got %v", err)
	}
}
