package shell

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/internal/shellword"
)

// A pipe cannot say why it ended, and a command would take a fragment for the whole. So
// a process that outlives hermbox keeps the command's stdin open. It closes it when it is
// told that the input is complete, and otherwise kills the command first.

//go:embed input.bash
var inputScript string

const (
	// Each frame costs the sandbox a process, so input is gathered for frameTime, up to maxFrame.
	frameTime = 20 * time.Millisecond
	maxFrame  = 4 << 20
	// interruptLag is how long an interrupt may take to be noticed.
	interruptLag = 10 * time.Millisecond
)

// An inputError is the failure of a call's Stdin.
type inputError struct{ cause error }

func (e inputError) Error() string {
	return fmt.Sprintf("the command was killed, because its input broke off: %v", e.cause)
}

func (e inputError) Unwrap() error { return e.cause }

// A checkedInput gives [io.EOF] only for input that is complete. Any other error ends the call.
type checkedInput struct {
	from io.Reader
	ctx  context.Context
	fail context.CancelCauseFunc
	// piped is true if another process was still writing the input when the call began.
	piped bool
}

func (c checkedInput) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	if err == nil {
		return n, nil
	}
	if err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure, as it is to io.Copy
		c.fail(inputError{err})
		return n, err
	}
	// Ctrl-C ends a whole pipeline, and the end of the input may come ahead of the signal.
	if c.piped {
		ctx, cancel := context.WithTimeout(c.ctx, interruptLag)
		defer cancel()
		<-ctx.Done()
	}
	if c.ctx.Err() != nil {
		return n, c.ctx.Err()
	}
	return n, io.EOF
}

func isOpenPipe(r io.Reader) bool {
	file, ok := r.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0 && process.HasWriter(file)
}

// inputPrelude makes a remote shell read its stdin through input.bash. That runs with no
// tag, parent or group of the command's, so it lasts through a kill. The pipe is taken by
// its number, which needs no /dev/fd.
func (l *link) inputPrelude() string {
	return fmt.Sprintf(`__hermbox_adopt() { builtin eval "exec 0<&${1##*/}-"; }
__hermbox_adopt <(
exec 2>/dev/null 3>&- 4>&-; set -m
HERMBOX_CALL= SCRIPT=%s "$BASH" --norc -c 'eval "$SCRIPT"' hermbox-input %s $$ 0<&0 &
)
builtin unset -f __hermbox_adopt
builtin printf '%s<%%s\0' "$(ls -Lid /proc/self/fd/0 2>/dev/null)" >&4
`, shellword.Quote(compact(killScript+inputScript)), l.tag, l.nonce)
}

// sendFrames sends input as input.bash reads it. The last frame is left out if it fails.
func sendFrames(to *os.File, from io.Reader) error {
	// Unlike the caller's reader, this has deadlines.
	source, sink := net.Pipe()
	defer source.Close()
	copied := make(chan error, 1)
	go func() {
		defer sink.Close()
		copied <- copyBulk(sink, from)
	}()

	var frame bytes.Buffer
	for {
		_ = source.SetReadDeadline(time.Time{}) // these fail only once the input has ended
		if _, err := io.CopyN(&frame, source, 1); err != nil {
			break
		}
		_ = source.SetReadDeadline(time.Now().Add(frameTime))
		_, _ = io.CopyN(&frame, source, maxFrame-1) // the frame is whatever has come
		if frame.Len() >= bulkSize {
			process.Widen(to, 4*bulkSize) // so that the link stays busy while the next frame is gathered
		}
		if _, err := fmt.Fprintln(to, frame.Len()); err != nil {
			return err
		}
		if _, err := frame.WriteTo(to); err != nil {
			return err
		}
	}
	if err := <-copied; err != nil {
		return err
	}
	_, err := fmt.Fprintln(to, 0)
	return err
}

// copyLocalInput copies input to a shell on this machine, beside a helper that holds the pipe
// too. It does not wait for the copy. The caller calls release once the command is over.
func copyLocalInput(pipe *os.File, from io.Reader, tag string, pid int) (release func(), err error) {
	text := killScript + `read -r; end_command "$@"`
	cmd, err := helper(context.Background(), "hermbox-input", text, tag, fmt.Sprint(pid))
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{pipe}
	// Nothing is written to this. It ends when hermbox does.
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	process.Unblock(pipe)
	stopUnused := func() { _ = cmd.Process.Kill() } // it may be dead already
	go func() {
		if copyBulk(pipe, from) == nil {
			stopUnused()
			pipe.Close()
		}
	}()
	return func() {
		stopUnused()
		_ = cmd.Wait()
		lifeline.Close()
	}, nil
}
