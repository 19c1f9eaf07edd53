package jobs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/terminal"
)

// piecesKept is the most pieces that a log has in its sandbox.
const piecesKept = 3

// WriteLog writes the job's output, and reports whether a secret was masked in it. What was
// printed to a terminal comes as plain text.
func (w *Watch) WriteLog(ctx context.Context, to io.Writer, follow bool) (masked bool, err error) {
	if w.job.Terminal != nil && !w.job.Collected {
		return w.writeTerminalLog(ctx, to, follow)
	}
	masker := w.secrets().Writer(to)
	if w.job.Collected {
		err = copyFile(masker, w.sandboxes.Store.JobLog(w.job))
	} else {
		err = w.copyLog(ctx, masker, follow)
	}
	err = errors.Join(err, masker.Close())
	return masker.Masked() || w.job.Masked, err
}

func (w *Watch) writeTerminalLog(ctx context.Context, to io.Writer, follow bool) (masked bool, _ error) {
	known := w.secrets()
	wrapped := known.WrappedWriter(to)
	whole := known.Writer(wrapped)
	err := w.copyLog(ctx, terminal.TextWriter(whole), follow)
	err = errors.Join(err, whole.Close(), wrapped.Close())
	return whole.Masked() || wrapped.Masked(), err
}

// Mask masks text as the job's log is masked.
func (w *Watch) Mask(text string) string { return w.secrets().Mask(text) }

// secrets has those of the job's own project too, wherever this process was launched.
func (w *Watch) secrets() *secrets.Set {
	return w.policy.SecretsWith(cmp.Or(string(w.job.LaunchDir), w.sandbox.Workspace))
}

func copyFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// copyLog reads the log in the sandbox, piece by piece.
func (w *Watch) copyLog(ctx context.Context, to io.Writer, follow bool) error {
	var offset int64
	// A job that never stops printing must not hold a reader who only wants what is there.
	for backoff, pieces := newBackoff(), 0; follow || pieces < piecesKept; pieces++ {
		report, err := w.ask(ctx, func(job shell.Job) string { return job.Read(offset) })
		if err != nil {
			return err
		}
		if report.Offset > offset {
			fmt.Fprintf(to, "[... %d bytes left out ...]\n", report.Offset-offset)
		}
		if _, err := to.Write(report.Output); err != nil {
			return err
		}
		offset = report.Offset + int64(len(report.Output))
		switch {
		case len(report.Output) > 0:
			backoff = newBackoff()
		case report.State == shell.JobLost:
			_, err = io.WriteString(to, "[... the rest was lost with the job's sandbox ...]\n")
			return err
		case report.Full:
			_, err = io.WriteString(to, "[... the rest was removed from the sandbox's disk, "+
				"or could not be written to it ...]\n")
			return err
		case report.State != shell.JobRunning || !follow:
			return nil
		default:
			if err := backoff.wait(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// collect moves the log of a job that has ended to this machine.
func (w *Watch) collect(ctx context.Context) error {
	if w.job.Collected || w.active() {
		return nil
	}
	if w.job.Terminal != nil {
		_, _ = w.lastFrame(ctx) // its keeper must be done with the log; failing that, the log is still worth having
	}
	var log bytes.Buffer
	masked, err := w.WriteLog(ctx, &log, false)
	if err != nil {
		return err
	}
	s := w.sandboxes.Store
	if err := statefile.Write(s.JobLog(w.job), log.Bytes()); err != nil {
		return err
	}
	if err := w.update(ctx, func(job *store.Job) { job.Collected, job.Masked = true, masked }); err != nil {
		return err
	}
	_, _ = w.run(ctx, w.job.Process.Remove()) // failing that, a small directory is left
	return nil
}
