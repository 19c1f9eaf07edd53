package shell

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
)

// The sizes that runner.bash keeps to.
const (
	maxRecord   = 512
	reportPiece = 220
)

var errBadRecord = errors.New("its runner sent a damaged record")

// A splitter parts one of a runner's streams into output and records.
type splitter struct {
	from   io.Reader
	mark   []byte
	buffer []byte
	unread []byte // a part of buffer
	err    error
}

func newSplitter(from io.Reader, nonce string) *splitter {
	return &splitter{from: from, mark: []byte("\x1e" + nonce), buffer: make([]byte, 64<<10)}
}

// next returns either output, which is valid until the next call, or a record.
func (s *splitter) next() (output []byte, record string, err error) {
	for {
		size := bytes.Index(s.unread, s.mark)
		if size == 0 {
			body, rest, whole := bytes.Cut(s.unread[len(s.mark):], []byte{0})
			if len(body) > maxRecord {
				return nil, "", errBadRecord
			}
			if whole {
				s.unread = rest
				return nil, string(body), nil
			}
		} else if size < 0 {
			size = len(s.unread) - s.partialMarkLength()
		}
		if size > 0 {
			output, s.unread = s.unread[:size], s.unread[size:]
			return output, "", nil
		}
		if s.err != nil {
			return nil, "", s.err
		}
		kept := copy(s.buffer, s.unread)
		size, s.err = s.from.Read(s.buffer[kept:])
		s.unread = s.buffer[:kept+size]
	}
}

// partialMarkLength counts the last unread bytes that more input could turn into a mark.
func (s *splitter) partialMarkLength() int {
	tail := s.unread[max(0, len(s.unread)-len(s.mark)):]
	if i := bytes.LastIndexByte(tail, s.mark[0]); i >= 0 && s.err == nil && bytes.HasPrefix(s.mark, tail[i:]) {
		return len(tail) - i
	}
	return 0
}

// A follower reads one stream for the length of one command. A field may be read once
// the channel above it is closed.
type follower struct {
	ready chan struct{}
	pid   int

	exited   chan struct{}
	exitCode int
	report   []byte

	// held is closed if the runner has stopped waiting for the stream's end.
	held chan struct{}

	done     chan struct{}
	noise    []byte // the last of what came before the shell was ready
	err      error  // nil if the stream reached its end record, and can serve again
	writeErr error
}

// follow copies the command's output, and calls failed if that cannot be written.
func follow(from *splitter, to io.Writer, failed func(error)) *follower {
	f := &follower{
		ready: make(chan struct{}), exited: make(chan struct{}), held: make(chan struct{}), done: make(chan struct{}),
	}
	go func() {
		defer close(f.done)
		for f.err == nil {
			output, record, err := from.next()
			switch {
			case err != nil || record == "end":
				f.err = err
				return
			case output == nil:
				f.err = f.note(record)
			case !closed(f.ready):
				f.noise = append(f.noise, output...)
				f.noise = f.noise[max(0, len(f.noise)-1024):]
			case f.writeErr == nil:
				if _, f.writeErr = to.Write(output); f.writeErr != nil {
					failed(f.writeErr)
				}
			}
		}
	}()
	return f
}

func (f *follower) note(record string) error {
	word, text, _ := strings.Cut(record, " ")
	number, err := strconv.Atoi(text)
	switch {
	case word == "held":
		// Before the shell is ready, it is a late word about the previous command.
		if closed(f.ready) && !closed(f.held) {
			close(f.held)
		}
	case word == "retry" || closed(f.exited):
	case word == "ready" && err == nil && number > 1 && !closed(f.ready):
		f.pid = number
		close(f.ready)
	case word == "exit" && err == nil && number >= 0 && number <= 255:
		// The runner ends the last field, whole or not, to set the status apart.
		f.exitCode, f.report = number, bytes.TrimSuffix(f.report, []byte{0})
		close(f.exited)
	case word != "report":
		return errBadRecord
	case len(f.report) <= maxReport:
		piece := strings.ReplaceAll(strings.ReplaceAll(text, "=n", "\n"), "=e", "=")
		if f.report = append(f.report, piece...); len(piece) < reportPiece {
			f.report = append(f.report, 0)
		}
	}
	return nil
}

// ended is true if the stream reached its end record.
func (f *follower) ended() bool { return closed(f.done) && f.err == nil }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
