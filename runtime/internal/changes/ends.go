package changes

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermbox/hermbox/runtime/internal/jobs"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// A recorder finds by itself that a job has ended, but a moment later. Whoever has seen the end tells it at
// once, so that what a person does next is never taken for the job's.

// lookTimeout bounds the wait for a recorder that is busy.
const lookTimeout = 5 * time.Second

// NoteJob is called when a job has been asked after.
func (m *Manager) NoteJob(ctx context.Context, p *policy.Policy, w *jobs.Watch) {
	if w.Job().State != shell.JobRunning {
		root := cmp.Or(w.Sandbox().Workspace, string(w.Job().Workspace))
		look(ctx, p, setup{Store: storeDir(p.Dirs), Roots: []string{root}}.socket())
	}
}

// NoteStop is called when sandboxes may have been stopped, with all that ran in them.
func (m *Manager) NoteStop(ctx context.Context, p *policy.Policy) {
	dir := socketDir(storeDir(p.Dirs))
	entries, _ := os.ReadDir(dir) // there is none before the first checkpoint
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), socketSuffix) {
			look(ctx, p, filepath.Join(dir, entry.Name()))
		}
	}
}

// look starts no recorder.
func look(ctx context.Context, p *policy.Policy, socket string) {
	l, err := dial(socket)
	if err != nil {
		return
	}
	defer l.conn.Close()
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	_, _ = l.exchange(ctx, p, request{Verb: sayLook}) // the next command meets the same error
}
