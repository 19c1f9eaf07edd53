package shell

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

// programStreams is the host's end of program_streams.bash. A nil one stands for a program with no pipes.
type programStreams struct {
	link    *link
	sentAll atomic.Bool // the caller's input has been read to its end
	outputs []*programOutput
	broken  chan struct{} // closed if the backend failed
}

type programOutput struct {
	done chan struct{}
	err  error // may be read once done is closed
}

func (p *runningProgram) joinStreams(dir string) (*programStreams, error) {
	s := &programStreams{link: &link{nonce: p.control.nonce, done: make(chan struct{})}, broken: make(chan struct{})}
	if err := s.link.connect(p.executeTool); err != nil {
		return nil, err
	}
	go func() {
		s.link.send(p.streamsText(dir))
		if p.routes.stdin == toPipe {
			s.sendInput(p.Console.Stdin, p.fail)
		}
	}()
	go func() {
		if <-s.link.done; s.link.err != nil {
			close(s.broken)
		}
	}()
	if p.routes.stdout == toPipe {
		s.outputs = append(s.outputs, p.receive(s.link.stdout, p.Console.Stdout))
	}
	if p.routes.stderr == toPipe {
		s.outputs = append(s.outputs, p.receive(s.link.stderr, p.Console.Stderr))
	}
	return s, nil
}

// sendInput calls fail if the input cannot be read.
func (s *programStreams) sendInput(from io.Reader, fail func(error)) {
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if _, err := s.link.input.Write(buffer[:n]); err != nil {
			return // a program need not read its input
		}
		if errors.Is(err, io.EOF) {
			s.sentAll.Store(true)
			s.link.input.Close()
			return
		} else if err != nil {
			fail(inputError{err})
			return
		}
	}
}

// receive copies a stream up to the program's end. If the caller's writer fails, it ends the stream's
// relay, so that the program finds its pipe broken.
func (p *runningProgram) receive(from *splitter, to io.Writer) *programOutput {
	o := &programOutput{done: make(chan struct{})}
	go func() {
		defer close(o.done)
		for relay := 0; ; {
			output, record, err := from.next()
			switch {
			case err != nil:
				o.err = errors.New("it was cut short in the sandbox")
				return
			case record == "end":
				return
			case relay == 0:
				relay, _ = strconv.Atoi(strings.TrimPrefix(record, "ready ")) // what comes before it is a banner
			case output != nil:
				if _, o.err = to.Write(output); o.err != nil {
					p.control.send("end-relay " + strconv.Itoa(relay) + "\n")
					go io.Copy(io.Discard, from.from) //nolint:errcheck // or the other stream might wait behind it
					return
				}
			}
		}
	}()
	return o
}

func (s *programStreams) hasSentAll() bool { return s != nil && s.sentAll.Load() }

func (s *programStreams) failed() <-chan struct{} {
	if s == nil {
		return nil
	}
	return s.broken
}

func (s *programStreams) outputsDone() (done []<-chan struct{}) {
	if s == nil {
		return nil
	}
	for _, o := range s.outputs {
		done = append(done, o.done)
	}
	return done
}

// failure is for when the outputs are done. A reader that has left is the program's to deal with.
func (s *programStreams) failure() error {
	if s == nil {
		return nil
	}
	for _, o := range s.outputs {
		if o.err != nil && !errors.Is(o.err, syscall.EPIPE) {
			return outputError(o.err)
		}
	}
	return nil
}

func (s *programStreams) close() { s.link.closeInput() }
