//go:build unix

package queue

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/unixsocket"
)

func newQueue(t *testing.T) Queue {
	t.Parallel()
	dir, err := os.MkdirTemp("", "q") // short, for systems that limit a socket's path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return Queue(dir + "/questions")
}

// ask posts a question that takes any answer but "wrong". end returns how it ended.
func ask(ctx context.Context, q Queue, command string) (id string, end func() (Reply, error)) {
	var reply Reply
	var err error
	ids, ended := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(ended)
		defer close(ids)
		reply, err = q.Ask(ctx, Question{Command: command, Asked: time.Now()}, func(id string) { ids <- id },
			func(reply Reply) error {
				if reply.Answer == "wrong" {
					return abi.Errorf(abi.Denied, "not that")
				}
				return nil
			})
	}()
	return <-ids, func() (Reply, error) {
		<-ended
		return reply, err
	}
}

func TestOnlyOneAnswerIsTaken(t *testing.T) {
	q := newQueue(t)
	id, end := ask(t.Context(), q, "text")
	if _, err := q.Answer(id, Reply{Answer: "wrong"}); abi.AsError(err).Kind != abi.Denied {
		t.Errorf("a refused answer gives %v", err)
	}
	var taken atomic.Int32
	var winner atomic.Value
	var all sync.WaitGroup
	for _, answer := range strings.Fields("a b c d e f g h") {
		all.Go(func() {
			if _, err := q.Answer(id, Reply{Answer: answer}); err == nil {
				taken.Add(1)
				winner.Store(answer)
			} else if !errors.Is(err, ErrGone) {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if reply, err := end(); err != nil || taken.Load() != 1 || winner.Load() != reply.Answer {
		t.Errorf("%d answers were taken, among them %v; the asker got %+v, %v", taken.Load(), winner.Load(), reply, err)
	}
}

func TestAnIDLeadsToItsOwnTextOnly(t *testing.T) {
	q := newQueue(t)
	ctx, leave := context.WithCancel(t.Context())
	shown, endShown := ask(ctx, q, "harmless")
	other, endOther := ask(t.Context(), q, "harmful")
	if all, err := q.List(); len(all) != 2 || all[0].ID != shown || all[1].Command != "harmful" {
		t.Fatalf("the list is %+v, %v", all, err)
	}
	leave()
	if _, err := endShown(); !errors.Is(err, context.Canceled) {
		t.Errorf("a question that was withdrawn gives %v", err)
	}
	if err := os.Symlink(q.path(other), q.path(shown)); err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{shown, other[:8], "../questions/" + other, ""} {
		if _, err := q.Answer(id, Reply{Answer: "once"}); !errors.Is(err, ErrGone) {
			t.Errorf("answering %q gives %v", id, err)
		}
	}
	if _, err := q.Answer(strings.ToUpper(other), Reply{Answer: "deny"}); err != nil {
		t.Fatal(err)
	}
	if reply, _ := endOther(); reply.Answer != "deny" {
		t.Errorf("the other question got %+v", reply)
	}
}

func TestQuestionsAreBoundedAndTheDeadMakeRoom(t *testing.T) {
	q := newQueue(t)
	if _, end := ask(t.Context(), q, strings.Repeat("x", maxText+1)); !failsWith(end, "too long") {
		t.Error("a command that is too long was posted")
	}
	for range maxQuestions - 1 {
		if id, _ := ask(t.Context(), q, "text"); id == "" {
			t.Fatal("a question within the limit was refused")
		}
	}
	last, err := unixsocket.Listen("unix", q.path(newID()))
	if err != nil {
		t.Fatal(err)
	}
	if id, end := ask(t.Context(), q, "text"); id != "" || !failsWith(end, "waiting already") {
		t.Error("one question too many was posted")
	}
	last.Close() // its socket stays, as a killed process's does
	if id, _ := ask(t.Context(), q, "text"); id == "" {
		t.Error("a dead question kept its place")
	}
}

func failsWith(end func() (Reply, error), words string) bool {
	_, err := end()
	return err != nil && strings.Contains(err.Error(), words)
}

func TestWatchingLapses(t *testing.T) {
	q := newQueue(t)
	if _, err := q.List(); err != nil || q.IsWatched() {
		t.Fatalf("listing counts as watching, or gives %v", err)
	}
	id, _ := ask(t.Context(), q, "text")
	if all, err := q.Watch(t.Context(), []string{"another"}); len(all) != 1 || all[0].ID != id || !q.IsWatched() {
		t.Fatalf("watching gives %+v, %v", all, err)
	}
	if err := os.Chtimes(q.path(watchedFile), time.Time{}, time.Now().Add(-watchLifetime)); err != nil {
		t.Fatal(err)
	}
	if q.IsWatched() {
		t.Error("it is watched for good")
	}
}

func TestAnAnsweredQuestionIsGoneAndNoReaderHoldsItUp(t *testing.T) {
	q := newQueue(t)
	id, end := ask(t.Context(), q, "text")
	silent, err := q.open(id, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	defer silent.conn.Close()
	if _, err := q.Answer(id, Reply{Answer: "once"}); err != nil {
		t.Fatal(err)
	}
	if ids, _ := q.ids(); len(ids) != 0 {
		t.Errorf("%q is still there", ids)
	}
	if reply, err := end(); reply.Answer != "once" {
		t.Errorf("the asker got %+v, %v", reply, err)
	}
}
