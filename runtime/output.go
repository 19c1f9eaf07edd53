package runtime

import (
	"cmp"
	"io"
	"reflect"

	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/internal/capture"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// Mask is what output shows in place of a secret.
const Mask = secrets.Mask

// MaskedNotice goes with output that masking has changed.
const MaskedNotice = "a secret in the output was replaced with " + Mask +
	", so do not save the output as a copy of the original"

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
func (s *stream) finish(notices *notice.List) (kept capture.Result, err error) {
	if s.masker != nil {
		err = s.masker.Close()
	}
	if s.kept != nil {
		kept = s.kept.Finish()
	}
	if kept.Err != nil {
		notices.Addf("the fuller %s could not be saved: %v", s.name, kept.Err)
	}
	return kept, err
}

func (s *stream) masked() bool { return s.masker != nil && s.masker.Masked() }

// finishOutput flushes both streams, and returns a result that has only their part of it.
func finishOutput(stdout, stderr *stream, notices *notice.List) (Result, error) {
	out, outErr := stdout.finish(notices)
	errOut, errErr := stderr.finish(notices)
	result := Result{
		Stdout: out.Text, StdoutPath: out.Path, StdoutBytes: stdout.count,
		Stderr: errOut.Text, StderrPath: errOut.Path, StderrBytes: stderr.count,
		Truncated: out.Truncated || errOut.Truncated,
		Masked:    stdout.masked() || stderr.masked(),
	}
	if result.Masked {
		notices.Add(MaskedNotice)
	}
	return result, cmp.Or(outErr, errErr)
}

func sameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}
