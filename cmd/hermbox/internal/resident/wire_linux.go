package resident

import (
	"errors"
	"io"
	"sync"
	"syscall"
	"time"
)

// A kind says what a message is. Both ends are the same program, so the kinds have no version.
type kind byte

// The caller sends these.
const (
	hello     kind = iota // its identity, with the slot's lock file
	run                   // the number of its arguments, those, and its environment, with its standard streams
	interrupt             // it has had a signal
	input                 // a byte of stdin; none at its end
)

// The resident process sends these.
const (
	ready     kind = iota + 16 // it will serve this caller
	wantInput                  // it is waiting for an answer to a question
	exit                       // the status
)

const (
	headerSize = 5
	// maxMessage is more than the kernel allows for a program's arguments and environment.
	maxMessage = 8 << 20
	maxFiles   = 3
)

type message struct {
	kind  kind
	data  []byte
	files []int
}

// A conn is one end of a connection. It makes system calls itself, since package net is initialised late.
type conn struct {
	fd      int
	sending sync.Mutex
}

func (c *conn) send(kind kind, data []byte, files ...int) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	var rights []byte
	if len(files) > 0 {
		rights = syscall.UnixRights(files...)
	}
	for rest := append(appendNumber([]byte{byte(kind)}, len(data)), data...); len(rest) > 0; {
		n, err := syscall.SendmsgN(c.fd, rest, rights, nil, syscall.MSG_NOSIGNAL)
		if errors.Is(err, syscall.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		rest, rights = rest[n:], nil
	}
	return nil
}

// receive returns the next message. Its files are the receiver's to close, even after an error.
func (c *conn) receive() (m message, _ error) {
	var header [headerSize]byte
	if err := c.fill(header[:], &m.files); err != nil {
		return m, err
	}
	size := number(header[1:])
	if size < 0 || size > maxMessage {
		return m, syscall.EMSGSIZE
	}
	m.kind, m.data = kind(header[0]), make([]byte, size)
	return m, c.fill(m.data, &m.files)
}

func (c *conn) fill(buffer []byte, files *[]int) error {
	rights := make([]byte, syscall.CmsgSpace(maxFiles*4))
	for len(buffer) > 0 {
		n, rightsSize, _, _, err := syscall.Recvmsg(c.fd, buffer, rights, syscall.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		}
		controls, _ := syscall.ParseSocketControlMessage(rights[:rightsSize]) // the kernel wrote them
		for _, control := range controls {
			more, _ := syscall.ParseUnixRights(&control)
			*files = append(*files, more...)
		}
		buffer = buffer[n:]
	}
	return nil
}

// setTimeout bounds each wait on a socket. Zero lifts the bound.
func setTimeout(socket int, timeout time.Duration) error {
	limit := syscall.NsecToTimeval(int64(timeout))
	return errors.Join(
		syscall.SetsockoptTimeval(socket, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &limit),
		syscall.SetsockoptTimeval(socket, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &limit),
	)
}

func closeAll(files []int) {
	for _, fd := range files {
		syscall.Close(fd)
	}
}

func appendNumber(to []byte, n int) []byte {
	return append(to, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
}

func number(b []byte) int { return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 | int(b[3])<<24 }

// join ends each text with a zero byte, which no argument or variable can hold.
func join(to []byte, texts []string) []byte {
	for _, text := range texts {
		to = append(append(to, text...), 0)
	}
	return to
}

// split returns the texts that each end with the given byte.
func split(data []byte, end byte) (texts []string) {
	start := 0
	for i, b := range data {
		if b == end {
			texts, start = append(texts, string(data[start:i])), i+1
		}
	}
	return texts
}
