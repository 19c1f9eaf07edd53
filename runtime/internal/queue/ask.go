package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/unixsocket"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// Ask gives a question its id, calls announce with that, and waits for the first reply that check does not
// refuse. When ctx is done it withdraws the question, and returns the cause.
func (q Queue) Ask(
	ctx context.Context, question Question, announce func(id string), check func(Reply) error,
) (Reply, error) {
	if len(question.Command) > maxText {
		return Reply{}, fmt.Errorf("a command of over %d KiB is too long to wait for an answer; send data on stdin",
			maxText>>10)
	}
	question.ID = newID()
	listener, err := q.listen(ctx, question.ID)
	if err != nil {
		return Reply{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &waiter{question: question, check: check, replies: make(chan Reply)}
	w.serving.Go(func() { w.accept(ctx, listener) })
	defer func() {
		os.Remove(q.path(question.ID))
		cancel()
		listener.Close()
		w.serving.Wait() // the process may exit next, and whoever answered must have the receipt
	}()

	announce(question.ID)
	select {
	case reply := <-w.replies:
		return reply, nil
	case <-ctx.Done():
		return Reply{}, context.Cause(ctx)
	}
}

// listen makes a question's socket if there is room. Without the lock, one that is being made would look dead.
func (q Queue) listen(ctx context.Context, id string) (*net.UnixListener, error) {
	unlock, err := statefile.Lock(ctx, q.path("lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	ids, err := q.ids()
	if err != nil {
		return nil, err
	}
	waiting := 0
	for _, other := range ids {
		conn, err := unixsocket.Dial("unix", q.path(other))
		if err == nil {
			conn.Close()
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			os.Remove(q.path(other))
		} else {
			waiting++
		}
	}
	if waiting >= maxQuestions {
		return nil, fmt.Errorf("%d questions are waiting already; `hermbox approvals list` shows them", maxQuestions)
	}
	return unixsocket.Listen("unix", q.path(id))
}

// A waiter serves one question.
type waiter struct {
	question Question
	check    func(Reply) error
	// replies has no buffer, so only one is ever taken.
	replies chan Reply
	serving sync.WaitGroup
}

func (w *waiter) accept(ctx context.Context, listener *net.UnixListener) {
	for ctx.Err() == nil {
		conn, err := listener.AcceptUnix()
		if err == nil {
			w.serving.Go(func() { w.serve(ctx, conn) })
		} else if ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond) // descriptors are short
		}
	}
}

func (w *waiter) serve(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	keepOpen := context.AfterFunc(ctx, func() { conn.Close() })
	defer keepOpen()
	encoder := json.NewEncoder(conn)
	var reply Reply
	if encoder.Encode(w.question) != nil || json.NewDecoder(io.LimitReader(conn, maxReply)).Decode(&reply) != nil {
		return
	}
	keepOpen() // for the receipt, which is too small to block
	var refusal error = errFromCommand
	if !shell.BelongsToCommand(unixsocket.Peer(conn)) {
		refusal = w.check(reply)
	}
	if refusal == nil {
		select {
		case w.replies <- reply:
			<-ctx.Done() // so that whoever has the receipt finds the question gone
		case <-ctx.Done():
			return
		}
	}
	_ = encoder.Encode(receipt{abi.AsError(refusal)}) // an answer holds although its sender has gone
}
