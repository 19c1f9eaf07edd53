package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	// maxReply leaves room for login noise around two segments of output.
	maxReply = 2 << 20
	// requestTime allows for a sandbox that has to wake first.
	requestTime = time.Minute
)

// A spool makes one run of a duplex process out of requests to a simple backend. Its
// other half is spool.bash.
type spool struct {
	execute Execute
	nonce   string
	seconds int    // how long the sandbox keeps it without the host
	dir     string // known from the first reply

	input spoolInput

	cursors [2]struct{ segment, offset int }
}

// openSimple sends a short command in the first request, and tells it to start at once.
// uploaders is shared by the sandbox's spools.
func openSimple(ctx context.Context, sandbox Sandbox, uploaders *atomic.Int32, call Call) (*exchange, error) {
	l := newLink()
	opening := l.program() + l.request(ctx, call)
	committed := len(opening+proceed) <= maxPiece
	if committed {
		opening += proceed
	}
	s := &spool{
		execute: sandbox.Execute, nonce: rand.Text(), seconds: secondsLeft(ctx) + int(requestTime.Seconds()),
		input: spoolInput{
			more:      !committed || call.Stdin != nil,
			awaited:   -1,
			upload:    sandbox.Upload,
			uploaders: uploaders,
		},
	}
	s.input.unsent.WriteString(opening)
	if sandbox.Upload != nil {
		s.input.uploadSize = maxUpload
	}
	if err := l.connect(s.run); err != nil {
		return nil, err
	}
	e := newExchange(l, call)
	e.committed = committed
	return e, nil
}

// run is an [Execute]. It returns [abi.SandboxGone] from the first request only.
func (s *spool) run(ctx context.Context, command backend.Command) (int, error) {
	defer s.input.release()
	calls := fmt.Sprintf("create %s\n%sstart %d %s\n",
		rand.Text(), s.input.store(), s.seconds, shellword.Join(command.Argv))
	got, err := s.poll(ctx, calls, len(calls) > maxPiece)
	if err != nil {
		return 0, err
	}
	for err == nil {
		s.dir, s.input.full = got.dir, got.state == "full"
		if err = s.deliver(got, command.Files[1:]); got.state == "over" {
			return 0, err
		}
		if err == nil {
			err = s.input.read(command.Files[0])
		}
		if err == nil {
			got, err = s.advance(ctx)
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), controlTimeout/4)
	defer cancel()
	_, _, _ = s.request(ctx, "remove") // failing that, it expires
	// Not wrapped: the command has started, so no cause may lead a caller to run it again.
	return 0, abi.Errorf(abi.Unreachable, "%v", err)
}

func (s *spool) deliver(got reply, outputs []*os.File) error {
	for i, stream := range got.streams {
		if _, err := outputs[i].Write(stream.data); err != nil {
			return err
		}
		cursor := &s.cursors[i]
		if cursor.offset += len(stream.data); stream.whole {
			cursor.segment, cursor.offset = cursor.segment+1, 0
		}
	}
	return nil
}

// pollAgain rides out a brief failure, since one lost request must not cost a long command.
func (s *spool) pollAgain(ctx context.Context, calls string, moreInput bool) (reply, error) {
	for pause := 100 * time.Millisecond; ; pause *= 3 {
		got, err := s.poll(ctx, calls, moreInput)
		if err == nil || pause > time.Second {
			return got, err
		}
		if kind := abi.AsError(err).Kind; kind != abi.Unreachable && kind != abi.RateLimited {
			return got, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return got, err
		}
	}
}

// poll makes the calls, and asks for output. If more input is likely, it waits only for room.
func (s *spool) poll(ctx context.Context, calls string, moreInput bool) (reply, error) {
	needsRoom := !s.input.ended && (moreInput || s.input.full)
	least, most := 30, 500 // hundredths of a second
	switch {
	case s.input.ended && s.dir == "":
		least = 100 // so that a short command needs no second request
	case s.input.ended || needsRoom:
	default:
		least, most = 2, 30
	}
	out, errs := s.cursors[0], s.cursors[1]
	output, exitCode, err := s.request(ctx, fmt.Sprintf("%sreply %d %d %d %t out %d %d err %d %d",
		calls, least, most, s.input.awaited, needsRoom, out.segment, out.offset, errs.segment, errs.offset))
	if err != nil {
		return reply{}, err
	}
	return parseReply(output, s.nonce, exitCode)
}

// request keeps the calls out of bash's arguments, and bash off the stdin of the backend's
// shell, which may be reading its own text there.
func (s *spool) request(ctx context.Context, calls string) (output string, exitCode int, err error) {
	text := fmt.Sprintf("__hermbox_nonce=%s __hermbox_spool=%s\n%s%s",
		s.nonce, shellword.Quote(s.dir), compact(spoolScript), calls)
	var p pipes
	var printed []byte
	p.empty()
	read := p.output()
	p.repeatLast()
	if p.err == nil {
		// A short reply is noticed.
		read(func(from io.Reader) { printed, _ = io.ReadAll(io.LimitReader(from, maxReply)) })
		ctx, cancel := context.WithTimeout(ctx, requestTime)
		defer cancel()
		exitCode, err = s.execute(ctx, backend.Command{
			Script: "printf %s " + shellword.Quote(text) + ` | BASH_ENV= bash --norc -c 'eval "$(cat)"'` + "\n",
			Files:  p.shellEnds,
		})
		if err != nil && ctx.Err() != nil {
			err = abi.Errorf(abi.Unreachable, "the backend did not answer in time").WithHint("run `hermbox doctor`")
		}
	}
	p.finish()
	return string(printed), exitCode, cmp.Or(p.err, err)
}

// A reply is what spool.bash answers.
type reply struct {
	state   string // "full", "over" or empty
	dir     string
	streams [2]struct {
		data  []byte
		whole bool // it is the end of its segment
	}
}

// parseReply ignores what surrounds the reply, and what a backend does to white space.
func parseReply(output, nonce string, exitCode int) (got reply, err error) {
	_, body, begun := strings.Cut(output, "<"+nonce)
	if !begun {
		return got, errNoShell(exitCode, strings.TrimSpace(output))
	}
	body, _, whole := strings.Cut(body, nonce+">")
	body = strings.NewReplacer(" ", "", "\r", "", "\n", "").Replace(body)
	switch body {
	case "tools":
		return got, abi.Errorf(abi.Unsupported, "the sandbox lacks one of base64, dd, tail and wc").
			WithHint("install coreutils there")
	case "space":
		return got, abi.Errorf(abi.Unsupported, "the sandbox has no room for the command's input and output").
			WithHint("make space in one of $TMPDIR, /dev/shm, /tmp and $HOME there")
	case "upload":
		return got, errNotUploaded
	case "lost":
		return got, errors.New("the files that held its output are gone")
	}
	fields := strings.SplitN(body, ",", 7)
	if whole = whole && len(fields) == 6; whole {
		decode := func(field string) []byte {
			data, err := base64.StdEncoding.DecodeString(field)
			whole = whole && err == nil
			return data
		}
		got.state, got.dir = fields[0], string(decode(fields[1]))
		for i := range got.streams {
			got.streams[i].whole, got.streams[i].data = fields[2+2*i] == "whole", decode(fields[3+2*i])
		}
	}
	if !whole || len(got.dir) > 1024 {
		return reply{}, abi.Errorf(abi.Unreachable, "the backend cut short or changed what the sandbox printed").
			WithHint("the command may have run; a backend must pass on up to 1.1 MiB of text")
	}
	return got, nil
}
