package transfer

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

var (
	//go:embed sandbox.bash
	functions string
	//go:embed receive.bash
	receiving string
)

// The exit statuses of sandbox.bash. With any other, a tool has said what went wrong.
const (
	statusLoop       = 71
	statusClosed     = 72
	statusChanged    = 73
	statusCutShort   = 74
	statusConflict   = 75
	statusNotUndone  = 76
	statusDiverges   = 77
	statusCannotKeep = 78
)

// A Sandbox is the far end of a transfer.
type Sandbox struct {
	// Run runs a call with no session state, and gives it a directory and an environment.
	Run func(context.Context, shell.Call) (shell.Outcome, error)
	// Moved, if set, is told of each piece of a file that has been sent or received.
	Moved func(bytes int)
}

// A script is calls of the functions in sandbox.bash.
type script struct{ strings.Builder }

func (s *script) call(function string, args ...any) {
	s.WriteString(function)
	for _, arg := range args {
		s.WriteString(" " + shellword.Quote(fmt.Sprint(arg)))
	}
	s.WriteByte('\n')
}

// callOn calls a function on relative paths, as many times as their length takes.
func (s *script) callOn(function string, paths []string) {
	entries := make([]Entry, len(paths))
	for i, name := range paths {
		entries[i].Path = name
	}
	for _, batch := range batches(entries) {
		s.WriteString(function)
		for _, e := range batch {
			s.WriteString(" " + shellword.Quote("./"+e.Path))
		}
		s.WriteByte('\n')
	}
}

// run runs a script that moves size bytes.
func (s Sandbox) run(ctx context.Context, text *script, size int64, stdin io.Reader, stdout io.Writer) error {
	const baseTimeout, slowestRate = 300 * time.Second, 256 << 10
	stderr := tail.New(2 * MaxPath)
	call := shell.Call{
		// In a subshell, traps and options are the script's own.
		Text:    "(\n" + functions + text.String() + ")",
		Timeout: baseTimeout + time.Duration(size/slowestRate)*time.Second,
		Stdin:   stdin, Stdout: stdout, Stderr: stderr,
	}
	switch outcome, err := s.Run(ctx, call); {
	case ctx.Err() != nil:
		return errInterrupted(ctx)
	case err != nil:
		return err
	case outcome.TimedOut:
		return abi.Errorf(abi.Unreachable, "the sandbox did not finish the transfer in %v", call.Timeout).
			WithHint("try again")
	case outcome.ExitCode != 0:
		return failure(outcome.ExitCode, stderr.String())
	}
	return nil
}

func failure(status int, stderr string) error {
	parts := strings.Split(stderr, "\x00")
	said, path := parts[0], ""
	if len(parts) > 1 {
		path = strings.Replace(parts[len(parts)-1], "//", "/", 1) // an undo that fails adds its own
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said, phrase) })
	}
	shown := plaintext.Cut(strings.TrimSpace(said), 300)
	switch {
	case status == statusLoop:
		return errLoop(path)
	case status == statusChanged:
		return errChanged(path)
	case status == statusConflict:
		return errConflict(path)
	case status == statusCutShort:
		return abi.Errorf(abi.Unreachable, "the connection ended before the sandbox had the whole file").
			WithHint("try again")
	case status == statusDiverges:
		return errDiverges(path)
	case status == statusCannotKeep:
		return errCannotKeep(path)
	case status == statusNotUndone:
		return errNotUndone(path, shown)
	case status == statusClosed || says("Permission denied", "Read-only file system", "Operation not permitted"):
		return abi.Errorf(abi.Denied, "the sandbox has no permission for %q", path).
			WithHint("use a path that its commands can reach")
	case says("No space left", "quota exceeded", "Wrote only", "short write"):
		return abi.Errorf(abi.LimitExceeded, "the sandbox's disk is full at %q", path).WithHint("free some space there")
	case says("command not found"):
		return abi.Errorf(abi.Unsupported, "the sandbox lacks a tool: %s", shown).
			WithHint("use an image with the POSIX utilities")
	}
	return abi.Errorf(abi.Internal, "the transfer failed in the sandbox with status %d: %s", status, shown)
}

// read runs a script, and gives its output to consume, which must take all of it.
func (s Sandbox) read(ctx context.Context, text *script, size int64, consume func(*bufio.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, w := io.Pipe()
	ran := make(chan error, 1)
	go func() {
		err := s.run(ctx, text, size, nil, w)
		w.CloseWithError(err)
		ran <- err
	}()
	output := bufio.NewReaderSize(r, 64<<10)
	err := consume(output)
	if err == nil {
		if _, err = output.ReadByte(); err == nil {
			err = errNonsense
		} else if errors.Is(err, io.EOF) {
			return <-ran
		}
	}
	cancel()
	r.Close()
	<-ran
	if errors.Is(err, io.EOF) {
		return errNonsense
	}
	return err
}

var errNonsense = abi.Errorf(abi.Internal, "the sandbox's answer is not one that a transfer gives").
	WithHint("run `hermbox doctor`")

// write runs a script, and gives it about size bytes from produce.
func (s Sandbox) write(ctx context.Context, text *script, size int64, produce func(io.Writer) error) error {
	r, w := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		defer w.Close()
		buffered := bufio.NewWriterSize(w, 64<<10)
		err := produce(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		produced <- err
	}()
	err := s.run(ctx, text, size, r, io.Discard)
	r.Close()
	if cause := <-produced; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

// metered reports what passes to w. It passes nothing once ctx is done, since a small file
// could otherwise arrive before its script is killed.
func (s Sandbox) metered(ctx context.Context, w io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, errInterrupted(ctx)
		}
		n, err := w.Write(p)
		if s.Moved != nil {
			s.Moved(n)
		}
		return n, err
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func errInterrupted(ctx context.Context) error {
	return fmt.Errorf("the transfer was interrupted: %w", ctx.Err())
}
