package hostfuncs

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/hermbox/hermbox/abi"
)

const (
	// maxMessage bounds a message that the plugin reads itself. A channel's are streamed.
	maxMessage = 1 << 20
	// maxQueued is how many pieces may wait for the plugin before the channels do too.
	maxQueued = 16
	// pingInterval keeps proxies from dropping the connection of an idle runner.
	pingInterval = 20 * time.Second
)

// A socket is an open WebSocket. As a source it gives the messages of no channel.
type socket struct {
	source
	ctx     context.Context
	cancel  context.CancelFunc
	request checkedRequest
	masker  masker
	conn    *websocket.Conn
	senders atomic.Int32

	channels map[byte]*io.PipeWriter
	queue    chan piece
	ended    error // set before queue is closed
}

func newSocket(c *Call, request checkedRequest) *socket {
	s := &socket{
		request:  request,
		masker:   c.masker,
		channels: map[byte]*io.PipeWriter{},
		queue:    make(chan piece, maxQueued),
	}
	s.ctx, s.cancel = context.WithCancel(c.ctx)
	s.next = func() piece {
		if next, ok := <-s.queue; ok {
			return next
		}
		return piece{err: s.ended}
	}
	return s
}

func (s *socket) receiveChannel(first byte) io.ReadCloser {
	reader, pipe := io.Pipe()
	s.channels[first] = pipe
	return reader
}

// discardAfterClose lets a plugin close a channel that it has no use for.
type discardAfterClose struct{ pipe *io.PipeWriter }

func (d discardAfterClose) Write(p []byte) (int, error) {
	_, _ = d.pipe.Write(p)
	return len(p), nil
}

func (s *socket) start(conn *websocket.Conn) {
	s.conn = conn
	conn.SetReadLimit(-1)
	context.AfterFunc(s.ctx, func() { _ = conn.CloseNow() })
	go s.ping()
	go func() {
		var err error
		for err == nil {
			err = s.receive()
		}
		s.end(err)
	}()
}

// Close does not wait for the server's farewell, which some put off for seconds.
func (s *socket) Close() error {
	s.cancel()
	return nil
}

// receive passes on one message.
func (s *socket) receive() error {
	kind, message, err := s.conn.Reader(s.ctx)
	if err != nil {
		return err
	}
	first, err := io.ReadAll(io.LimitReader(message, 1))
	if err != nil {
		return err
	}
	if kind == websocket.MessageBinary && len(first) == 1 {
		if channel, ok := s.channels[first[0]]; ok {
			_, err := io.Copy(discardAfterClose{channel}, message)
			return err
		}
	}
	data, err := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(first), message), maxMessage+1))
	if err != nil {
		return err
	}
	if len(data) > maxMessage {
		return abi.Errorf(abi.LimitExceeded, "%s sent a message of more than %d bytes", s.request, maxMessage)
	}
	data = s.masker.Bytes(data)
	for more := true; more; {
		n := min(len(data), abi.MaxData)
		more = n < len(data)
		select {
		case s.queue <- piece{
			ReadResult: abi.ReadResult{Text: kind == websocket.MessageText, More: more},
			data:       data[:n],
		}:
			data = data[n:]
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	return nil
}

// end tells every reader how the connection ended: in good order if either side closed it.
func (s *socket) end(err error) {
	status := websocket.CloseStatus(err)
	orderly := s.ctx.Err() != nil || status == websocket.StatusNormalClosure || status == websocket.StatusNoStatusRcvd
	s.ended = io.EOF
	if !orderly {
		s.ended = s.request.failed(err)
	}
	s.cancel()
	close(s.queue)
	for _, channel := range s.channels {
		channel.CloseWithError(s.ended)
	}
}

// sending reports whether a message is on its way. A ping or pong would have to wait
// for it, and the library ends a connection on which one waits for long.
func (s *socket) sending() bool { return s.senders.Load() > 0 }

func (s *socket) ping() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		if !s.sending() {
			ctx, cancel := context.WithTimeout(s.ctx, pingInterval)
			_ = s.conn.Ping(ctx) // a pong may be stuck behind unread output; TCP finds a dead peer
			cancel()
		}
	}
}

func (s *socket) send(kind websocket.MessageType, message []byte) error {
	s.senders.Add(1)
	defer s.senders.Add(-1)
	if err := s.conn.Write(s.ctx, kind, message); err != nil {
		return s.request.failed(err)
	}
	return nil
}

type sendChannel struct {
	socket *socket
	abi.Channel
}

func (c sendChannel) Write(p []byte) (n int, _ error) {
	for data := range slices.Chunk(p, abi.MaxData/2) { // servers commonly stop at 64 KiB
		if err := c.socket.send(websocket.MessageBinary, append([]byte{c.Byte}, data...)); err != nil {
			return n, err
		}
		n += len(data)
	}
	return n, nil
}

func (c sendChannel) Close() error {
	if connected := c.socket.ctx.Err() == nil; connected && len(c.EOF) > 0 {
		return c.socket.send(websocket.MessageBinary, c.EOF)
	}
	return nil
}
