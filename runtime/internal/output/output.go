// Package output runs a user's command, and takes its two streams to the caller: counted, masked, and
// kept for the result unless the caller has writers for them.
package output

import (
	"cmp"
	"context"
	"io"

	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/internal/capture"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// A Stream is what was kept of stdout or stderr.
type Stream struct {
	capture.Result
	// Bytes counts what the command wrote.
	Bytes  int64
	Masked bool
}

// Run runs a call whose Stdout and Stderr may be nil, to be kept. If they are the same writer, both
// count as stdout. With raw, nothing is masked. It adds the notices that explain what was denied.
func Run(
	ctx context.Context, lease *sandbox.Lease, call shell.Call, start sandbox.Start, raw bool,
) (outcome shell.Outcome, stdout, stderr Stream, _ error) {
	p, merged := lease.Target().Policy, shell.SameWriter(call.Stdout, call.Stderr)
	out, errOut := newStream(p, "stdout", call.Stdout, raw), newStream(p, "stderr", call.Stderr, raw)
	call.Stdout, call.Stderr = out, errOut
	if merged {
		call.Stderr = nil
	}
	outcome, err := lease.RunCommand(ctx, call)

	stdout, stdoutErr := out.finish(lease.Notices)
	stderr, stderrErr := errOut.finish(lease.Notices)
	messages := errOut.end.String()
	if outcome.ExitCode != 0 || merged {
		messages += "\n" + out.end.String()
	}
	lease.Target().ExplainDenials(messages, start.Dirs(outcome.Change), lease.Notices)
	return outcome, stdout, stderr, cmp.Or(err, stdoutErr, stderrErr)
}

// A stream counts one of a command's outputs, masks secrets in it, and passes it to
// the caller's writer or keeps it for the result.
type stream struct {
	name   string
	to     io.Writer
	masker *secrets.Masker // nil for raw output
	kept   *capture.Buffer // nil when the caller takes the output
	end    *tail.Buffer    // what was written last
	count  int64
}

func newStream(p *policy.Policy, name string, to io.Writer, raw bool) *stream {
	s := &stream{name: name, to: to, end: tail.New(sandbox.OutputTail)}
	if to == nil {
		s.kept = capture.New(p.Settings.MaxOutput, p.Dirs.State("output"), "."+name)
		if raw {
			s.kept.KeepOffDisk() // secrets and all
		}
		s.to = s.kept
	}
	if !raw {
		masker := p.Secrets.Writer(s.to)
		s.to, s.masker = masker, masker
	}
	return s
}

func (s *stream) Write(p []byte) (int, error) {
	s.count += int64(len(p))
	_, _ = s.end.Write(p) // it never fails
	return s.to.Write(p)
}

// finish flushes the stream, and returns what was kept of it.
func (s *stream) finish(notices *notice.List) (kept Stream, err error) {
	kept.Bytes = s.count
	if s.masker != nil {
		err = s.masker.Close()
		kept.Masked = s.masker.Masked()
	}
	if s.kept != nil {
		kept.Result = s.kept.Finish()
	}
	if kept.Err != nil {
		notices.Addf("the fuller %s could not be saved: %v", s.name, kept.Err)
	}
	return kept, err
}
