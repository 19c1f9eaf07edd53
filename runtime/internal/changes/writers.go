package changes

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A Kind says what made a change.
type Kind string

// The kinds of work.
const (
	Command Kind = "command"
	Job     Kind = "job"
	Run     Kind = "run"  // a program on a person's terminal
	Write   Kind = "file" // a file tool
)

// The other kinds of change.
const (
	// Shared is the work of a command, and perhaps of another session at the same time.
	Shared Kind = "shared"
	// Background is the work of a process that went on running, or a person's at the same time.
	Background Kind = "background"
	// Outside is what no sandbox can have done.
	Outside Kind = "outside"
	// Mixed is old changes of several kinds, merged to save space.
	Mixed Kind = "mixed"
	Undo  Kind = "undo"
)

// MayBeAPersons reports whether such a change is undone only when it is named.
func (k Kind) MayBeAPersons() bool { return k == Outside || k == Background || k == Mixed }

// A writer is something that may change the workspace.
type writer struct {
	// Kind is Background for what a command has left running, and for a job that began unseen.
	Kind Kind
	// Session is empty if it is not known. It and Command are masked.
	Session, Command, Job string
	Sandbox               sandboxRef

	began time.Time
	// orphans is how many processes lingered when it began.
	orphans int
	changed map[string]bool
	last    int // the id of its newest change
}

// writers are all that may be changing a workspace.
type writers struct {
	calls, background []*writer
	// ended are those of background that have stopped since the last checkpoint.
	ended []*writer
}

func (ws *writers) all() []*writer { return slices.Concat(ws.calls, ws.background, ws.ended) }

func (ws *writers) hasCall(kinds ...Kind) bool {
	return slices.ContainsFunc(ws.calls, func(w *writer) bool { return slices.Contains(kinds, w.Kind) })
}

func (ws *writers) allJailed() bool {
	return !slices.ContainsFunc(ws.all(), func(w *writer) bool { return !w.Sandbox.Jailed })
}

// addJobs takes on the jobs that were started in a sandbox before this recorder was. They may have
// ended long ago, so what has changed may be a person's.
func (ws *writers) addJobs(ref sandboxRef) {
	jobs, _ := ref.Store.Jobs(ref.ID) // listing them names the fault
	for _, job := range jobs {
		if job.State == shell.JobRunning {
			ws.background = append(ws.background, &writer{
				Kind: Background, Session: ref.session(job.Session), Command: job.Command, Job: job.ID, Sandbox: ref,
			})
		}
	}
}

// update finds which background writers have ended, given how many processes linger in jails.
func (ws *writers) update(orphans int) {
	ws.background = slices.DeleteFunc(ws.background, func(w *writer) bool {
		if !w.hasEnded(orphans) {
			return false
		}
		ws.ended = append(ws.ended, w)
		return true
	})
}

func (w *writer) hasEnded(orphans int) bool {
	if w.Sandbox.Jailed && orphans == 0 {
		return true
	}
	if w.Job == "" {
		return false
	}
	job, err := w.Sandbox.Store.ReloadJob(store.Job{ID: w.Job, Sandbox: w.Sandbox.ID})
	over := []string{shell.JobExited, shell.JobKilled, shell.JobTimedOut, shell.JobLost, shell.JobNotStarted}
	return errors.Is(err, store.ErrNoJob) || slices.Contains(over, job.State)
}

// cause puts a change down to every writer.
func (ws *writers) cause() checkpoint.Cause {
	all := ws.all()
	if len(all) == 0 {
		return checkpoint.Cause{}
	}
	first, named := all[0], all
	kind := first.Kind
	if slices.ContainsFunc(all[1:], func(w *writer) bool { return !w.worksWith(first) }) {
		kind = Shared
	} else if len(ws.calls) > 0 {
		named = ws.calls
	}
	// Nobody waits for these, so a person is likely to be at work too.
	isUnattended := func(w *writer) bool { return w.Kind == Background }
	if len(ws.calls) == 0 && (len(ws.background) > 0 || slices.ContainsFunc(ws.ended, isUnattended)) {
		kind = Background
	}
	var commands []string
	for _, w := range named[:min(len(named), 4)] {
		if w.Command != "" && !slices.Contains(commands, w.Command) {
			commands = append(commands, w.Command)
		}
	}
	return checkpoint.Cause{
		Kind: checkpoint.Kind(kind), Session: first.Session, Job: first.Job, Text: strings.Join(commands, "\n"),
	}
}

// worksWith reports whether two writers are one session's. A program on a terminal is a person's own.
func (w *writer) worksWith(other *writer) bool {
	return w.Session == other.Session && (w.Kind == Run) == (other.Kind == Run)
}

// credit adds a change to the results of the calls that are under way.
func (ws *writers) credit(change *checkpoint.Change) {
	for _, w := range ws.calls {
		if w.changed == nil {
			w.changed = map[string]bool{}
		}
		w.last = change.ID
		for _, path := range change.Paths {
			w.changed[pathName(path)] = true
		}
	}
}

func pathName(path checkpoint.PathChange) string {
	if path.Dir {
		return path.Path + "/"
	}
	return path.Path
}
