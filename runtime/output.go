package runtime

import (
	"fmt"
	"io"
	"reflect"

	"github.com/hermbox/hermbox/runtime/internal/capture"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// A stream counts one of a command's outputs, masks secrets in it, and passes it to
// the caller's writer or keeps it for the result.
type stream struct {
	name   string
	to     io.Writer
	masker *secrets.Redactor // nil for raw output
	kept   *capture.Buffer   // nil when the caller takes the output
	count  int64
}

func (r *Runtime) newStream(t *target, name string, to io.Writer, raw bool) *stream {
	s := &stream{name: name, to: to}
	if to == nil {
		s.kept = capture.New(t.config.Int("tool_output.max_bytes"), r.statePath("output"), "."+name)
		if raw {
			s.kept.KeepOffDisk() // secrets and all
		}
		s.to = s.kept
	}
	if !raw {
		masker := t.secrets.Writer(s.to)
		s.to, s.masker = masker, masker
	}
	return s
}

func (s *stream) Write(p []byte) (int, error) {
	s.count += int64(len(p))
	return s.to.Write(p)
}

// finish flushes the stream, and returns what was kept of it.
func (s *stream) finish(t *target) (kept capture.Result, err error) {
	if s.masker != nil {
		err = s.masker.Close()
	}
	if s.kept != nil {
		kept = s.kept.Finish()
	}
	if kept.Err != nil {
		t.notices = append(t.notices, fmt.Sprintf("the fuller %s could not be saved: %v", s.name, kept.Err))
	}
	return kept, err
}

func (s *stream) masked() bool { return s.masker != nil && s.masker.Masked() }

func sameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}
