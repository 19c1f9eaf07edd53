package gateway

import (
	"net"
	"sync"
	"time"
)

// Package tls makes a system call for each record of 16 KiB, which costs as much as the cipher does. This
// file has a few large buffers for the downloads that gain from fewer calls. Any other goes without.
const (
	largeSize       = 256 << 10
	maxLargeBuffers = 16
	// batchDelay is the longest that bytes wait for more.
	batchDelay = time.Millisecond
)

var (
	largeBuffers = sync.Pool{New: func() any { return new([largeSize]byte) }}
	largeInUse   = make(chan struct{}, maxLargeBuffers)
)

// takeLarge returns nil if all are in use.
func takeLarge() *[largeSize]byte {
	select {
	case largeInUse <- struct{}{}:
		return largeBuffers.Get().(*[largeSize]byte)
	default:
		return nil
	}
}

func releaseLarge(buffer *[largeSize]byte) {
	if buffer != nil {
		largeBuffers.Put(buffer)
		<-largeInUse
	}
}

// A readAhead reads more than it is asked for while data keeps coming.
type readAhead struct {
	net.Conn
	mu     sync.Mutex
	isBusy bool // the last read was a long one
	buffer *[largeSize]byte
	unread []byte
}

func (r *readAhead) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.buffer == nil && r.isBusy {
		if r.buffer = takeLarge(); r.buffer != nil {
			n, err = r.Conn.Read(r.buffer[:])
			r.unread, r.isBusy = r.buffer[:n], n >= bufferSize/4
		}
	}
	if r.buffer == nil {
		n, err = r.Conn.Read(p)
		r.isBusy = n >= bufferSize/4
		return n, err
	}
	n = copy(p, r.unread)
	if r.unread = r.unread[n:]; len(r.unread) == 0 {
		r.release()
	}
	return n, err
}

func (r *readAhead) release() {
	releaseLarge(r.buffer)
	r.buffer, r.unread = nil, nil
}

func (r *readAhead) Close() error {
	err := r.Conn.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.release()
	return err
}

// A batchWriter gathers long writes that follow each other. A short one is sent at once, unless others wait.
type batchWriter struct {
	net.Conn
	mu     sync.Mutex
	buffer *[largeSize]byte
	unsent int
	timer  *time.Timer
	err    error // of a write that had been reported as done
}

func (w *batchWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unsent+len(p) > largeSize {
		w.send()
	}
	if w.err != nil {
		return 0, w.err
	}
	if w.buffer == nil && len(p) >= bufferSize/4 && len(p) <= bufferSize {
		if w.buffer = takeLarge(); w.buffer != nil {
			w.timer = time.AfterFunc(batchDelay, w.flush)
		}
	}
	if w.buffer == nil {
		return w.Conn.Write(p)
	}
	w.unsent += copy(w.buffer[w.unsent:], p)
	return len(p), nil
}

func (w *batchWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.send()
}

func (w *batchWriter) send() {
	if w.buffer != nil {
		w.timer.Stop()
		_, w.err = w.Conn.Write(w.buffer[:w.unsent])
		releaseLarge(w.buffer)
		w.buffer, w.unsent = nil, 0
	}
}

// Close sends what waits, unless the client has stopped reading.
func (w *batchWriter) Close() error {
	_ = w.SetWriteDeadline(time.Now().Add(greetingTimeout)) // on a closed connection the write fails too
	w.flush()
	return w.Conn.Close()
}
