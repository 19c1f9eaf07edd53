package shell

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/process"
)

// lateOutputTimeout is how long output is awaited after the shell and its filters have ended. Only a
// command that leaves a child behind waits it out.
const lateOutputTimeout = 100 * time.Millisecond

// An outputPipe is the end of a pipe that hermbox reads.
type outputPipe struct {
	file func() *os.File
	done chan struct{} // closed when the reading is over
	held bool          // once done: the pipe still had a writer
}

// keepsWriter reports whether the pipe has a writer, and still has one a moment later.
func (o *outputPipe) keepsWriter() bool {
	select {
	case <-o.done:
		return false
	case <-time.After(lateOutputTimeout / 4):
		return process.HasWriter(o.file())
	}
}

// pipes are one command's descriptors. No two commands share any, so a background
// child cannot write into a later result.
type pipes struct {
	shellEnds []*os.File // the shell's descriptors, in order
	inputs    []*os.File
	outputs   []*outputPipe
	readers   sync.WaitGroup
	err       error // the first failure to make a pipe
}

func (p *pipes) add(file *os.File, err error) bool {
	if err != nil {
		p.err = errors.Join(p.err, err)
		return false
	}
	p.shellEnds = append(p.shellEnds, file)
	return true
}

// empty adds a descriptor that has nothing to read.
func (p *pipes) empty() { p.add(os.Open(os.DevNull)) }

// input adds a descriptor that the shell reads, and returns its other end.
func (p *pipes) input() *os.File {
	r, w, err := os.Pipe()
	if p.add(r, err) {
		p.inputs = append(p.inputs, w)
	}
	return w
}

// output adds a descriptor that the shell writes, and returns a function that starts reading it.
// consume is given what is written until shortly after the shell exits. If it returns early,
// writers get SIGPIPE.
func (p *pipes) output() (read func(consume func(io.Reader))) {
	file, w, err := process.QuietPipe()
	o := &outputPipe{file: file, done: make(chan struct{})}
	if p.add(w, err) {
		p.outputs = append(p.outputs, o)
	}
	return func(consume func(io.Reader)) {
		p.readers.Go(func() {
			defer close(o.done)
			r := file()
			defer r.Close()
			reader := &untilDeadline{pipe: r}
			consume(reader)
			if o.held = reader.held; o.held {
				_ = discard(r) // without it the child gets SIGPIPE, which is all that is left to do
			}
		})
	}
}

// repeatLast repeats the last descriptor, as 2>&1 does.
func (p *pipes) repeatLast() {
	if p.err == nil {
		p.shellEnds = append(p.shellEnds, p.shellEnds[len(p.shellEnds)-1])
	}
}

// closeShellEnds is called when the shell has exited, so that only its children hold its pipes.
func (p *pipes) closeShellEnds() {
	closeAll(p.shellEnds)
	closeAll(p.inputs)
}

// finish is called when the shell has exited. It waits for the consumers.
func (p *pipes) finish() {
	p.closeShellEnds()
	for _, o := range p.outputs {
		_ = o.file().SetReadDeadline(time.Now().Add(lateOutputTimeout)) // fails only if it has been read to its end
	}
	p.readers.Wait()
	for _, o := range p.outputs {
		o.file().Close() // those that were never read
	}
}

// bulkSize is the size of a pipe that has carried as much, and of each read.
const bulkSize = 256 << 10

var buffers = sync.Pool{New: func() any { return new([bulkSize]byte) }}

func copyBulk(to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[bulkSize]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, from, buffer[:])
	return err
}

// untilDeadline reads a pipe, and ends with what the pipe held when its deadline was
// noticed. However slow the consumer, that includes all that the shell wrote.
type untilDeadline struct {
	pipe    *os.File
	expired bool
	held    bool // it had a writer when it expired
	left    int
	read    int
}

func (u *untilDeadline) Read(p []byte) (int, error) {
	if !u.expired {
		n, err := u.pipe.Read(p)
		if u.read += n; u.read >= bulkSize && u.read-n < bulkSize {
			process.Widen(u.pipe, bulkSize)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		// In this order, so that no byte comes unnoticed after the count.
		u.held = process.HasWriter(u.pipe)
		u.expired, u.left = true, process.Buffered(u.pipe)
	}
	if u.left == 0 {
		return 0, io.EOF
	}
	// The bytes are there, unless the command has opened the pipe and taken them.
	_ = u.pipe.SetReadDeadline(time.Now().Add(time.Second))
	n, err := u.pipe.Read(p[:min(len(p), u.left)])
	u.left -= n
	if err != nil {
		err = io.EOF
	}
	return n, err
}
