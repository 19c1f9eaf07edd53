package gateway

import (
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// splices has a value for each splice under way. Each takes a large pipe, and a user who has too many of
// those gets only tiny ones, in every program.
var splices = make(chan struct{}, 8)

// relay carries bytes both ways, until both have ended or one has failed.
func relay(a, b net.Conn) {
	carry := func(to, from net.Conn) {
		err := copyAll(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
			err = half.CloseWrite()
		}
		if err != nil {
			reset(to)
			reset(from)
		}
	}
	var back sync.WaitGroup
	back.Go(func() { carry(a, b) })
	carry(b, a)
	back.Wait()
}

// copyAll is [io.Copy], but holds neither a buffer nor a pipe while a connection is idle.
func copyAll(to, from net.Conn) error {
	source, ok := from.(*net.TCPConn)
	if !ok {
		_, err := io.Copy(to, from)
		return err
	}
	for {
		var buffer *[bufferSize]byte
		var n, more int
		err := whenReadable(source, func(fd int) (err error) {
			buffer = buffers.Get().(*[bufferSize]byte)
			if n, err = unix.Read(fd, buffer[:]); err != nil {
				buffers.Put(buffer)
			} else if n == bufferSize {
				more, _ = unix.IoctlGetInt(fd, unix.SIOCINQ) // failing that, the next read finds it
			}
			return err
		})
		if err != nil || n == 0 {
			return err
		}
		_, err = to.Write(buffer[:n])
		buffers.Put(buffer)
		if err == nil && more > 0 {
			err = spliceIfFree(to, source, more)
		}
		if err != nil {
			return err
		}
	}
}

// spliceIfFree moves n bytes that have arrived, and all that follow without a pause, inside the kernel.
func spliceIfFree(to net.Conn, from *net.TCPConn, n int) error {
	select {
	case splices <- struct{}{}:
		defer func() { <-splices }()
	default:
		return nil
	}
	for n > 0 {
		if _, err := io.CopyN(to, from, int64(n)); err != nil {
			return err
		}
		n = arrived(from)
	}
	return nil
}

// arrived returns how many bytes can be read without waiting.
func arrived(conn *net.TCPConn) (n int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) }) // the next read fails too
	}
	return n
}

// whenReadable calls read until it has no need to wait.
func whenReadable(conn *net.TCPConn, read func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		err = read(int(fd))
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return waitErr
	}
	return err
}

// peek waits for bytes and leaves them to be read. It returns none at a deadline, an error or the end.
func peek(conn *net.TCPConn) (first []byte) {
	_ = whenReadable(conn, func(fd int) error {
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		n, _, err := unix.Recvfrom(fd, buffer[:], unix.MSG_PEEK)
		if err == nil {
			first = append(first, buffer[:n]...)
		}
		return err
	})
	return first
}
