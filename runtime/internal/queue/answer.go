package queue

import (
	"cmp"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/internal/unixsocket"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// List returns the questions that wait, oldest first. Those of a suspended process are left out.
func (q Queue) List() ([]Question, error) {
	ids, err := q.ids()
	if err != nil {
		return nil, err
	}
	all := make([]Question, len(ids))
	var reading sync.WaitGroup
	for i, id := range ids {
		reading.Go(func() {
			if e, err := q.open(id, listTimeout); err == nil {
				all[i] = e.question
				e.conn.Close()
			}
		})
	}
	reading.Wait()
	all = slices.DeleteFunc(all, func(question Question) bool { return question.ID == "" })
	slices.SortFunc(all, func(a, b Question) int { return cmp.Or(a.Asked.Compare(b.Asked), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}

// Answer gives a reply to the process that asks, and returns the question once that has taken it.
func (q Queue) Answer(id string, reply Reply) (Question, error) {
	if shell.IsCommand() {
		return Question{}, errFromCommand
	}
	e, err := q.open(strings.ToLower(id), answerTimeout)
	if err != nil {
		return Question{}, errGone(id)
	}
	defer e.conn.Close()
	var got receipt
	if json.NewEncoder(e.conn).Encode(reply) != nil || e.messages.Decode(&got) != nil {
		return Question{}, errGone(id)
	}
	if got.Refusal != nil {
		return Question{}, got.Refusal
	}
	return e.question, nil
}

func errGone(id string) error {
	return errs.Mark(abi.Errorf(abi.Invalid, "no question %.40q is waiting", id).
		WithHint("it may have been answered, run out of time or lost its caller; "+
			"`hermbox approvals list` shows those that wait"), ErrGone)
}

// An exchange is a connection on which the question has been read.
type exchange struct {
	conn     *net.UnixConn
	messages *json.Decoder
	question Question
}

func (q Queue) open(id string, timeout time.Duration) (*exchange, error) {
	if !isID(id) {
		return nil, ErrGone
	}
	conn, err := unixsocket.Dial("unix", q.path(id))
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(timeout)) // if that fails, so does the read
	e := &exchange{conn: conn, messages: json.NewDecoder(conn)}
	// Under another name, a question could get the answer that was meant for that one.
	if e.messages.Decode(&e.question) != nil || e.question.ID != id {
		conn.Close()
		return nil, ErrGone
	}
	return e, nil
}
