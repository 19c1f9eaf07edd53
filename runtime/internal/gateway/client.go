package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/uplink"
)

// A Sandbox is what [Attach] needs to find or start a gateway.
type Sandbox struct {
	Dir   string
	Start func(context.Context) error
}

// An Asker is told of a name that is not listed, while its lookup waits. ctx ends with the command.
type Asker func(ctx context.Context, host string) Answer

// An Attachment is one command's connection to a gateway.
type Attachment struct {
	dir    string
	conn   *net.UnixConn
	events *json.Decoder
	// isServed is true if a gateway is known to have the request.
	isServed bool

	cancel  context.CancelFunc
	done    chan struct{}
	notices []string
}

var errNoGateway = errors.New("the sandbox's gateway does not answer")

// Attach puts a request's rules in force, and must be called before the command starts. ask may be nil.
// With no rules, a gateway that stands by is left to start if the command turns out to need it.
func Attach(ctx context.Context, sandbox Sandbox, request Request, ask Asker) (*Attachment, error) {
	request.CanAsk = ask != nil
	a, err := connect(ctx, sandbox.Dir, request)
	if errors.Is(err, errNoGateway) {
		a, err = start(ctx, sandbox, request)
	}
	if err != nil {
		return nil, err
	}
	ctx, a.cancel = context.WithCancel(ctx)
	go a.listen(ctx, ask)
	return a, nil
}

// Withdraw leaves the sandbox's gateway with no rules, if it has one. It is for a command that does not go
// through it, although earlier processes may.
func Withdraw(ctx context.Context, sandboxDir string, request Request) error {
	request.Rules, request.Credentials, request.Withdrawn = egress.Rules{}, nil, true
	return tell(ctx, sandboxDir, request)
}

// Add puts an entry into the rules that a sandbox's gateway has, unless they are closed or withdrawn.
// A gateway that stands by is started for it.
func Add(ctx context.Context, sandboxDir string, entry egress.Rule) error {
	return tell(ctx, sandboxDir, Request{Added: []egress.Rule{entry}})
}

// Remove takes entries out of the rules that a sandbox's gateway has, and leaves the others in force.
func Remove(ctx context.Context, sandboxDir string, entries []egress.Rule) error {
	if len(entries) == 0 || uplink.IsWaiting(sandboxDir) {
		return nil
	}
	return tell(ctx, sandboxDir, Request{Removed: entries})
}

// tell does nothing for a sandbox that has no gateway, and none standing by.
func tell(ctx context.Context, sandboxDir string, request Request) error {
	a, err := connect(ctx, sandboxDir, request)
	if errors.Is(err, errNoGateway) {
		return nil
	} else if err != nil {
		return err
	}
	return a.conn.Close()
}

func start(ctx context.Context, sandbox Sandbox, request Request) (*Attachment, error) {
	if err := os.MkdirAll(uplink.Dir(sandbox.Dir), 0o700); err != nil {
		return nil, err
	}
	unlock, err := statefile.Lock(ctx, filepath.Join(uplink.Dir(sandbox.Dir), "lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if a, err := connect(ctx, sandbox.Dir, request); !errors.Is(err, errNoGateway) {
		return a, err // another call was quicker
	}
	if err := sandbox.Start(ctx); err != nil {
		return nil, err
	}
	return connect(ctx, sandbox.Dir, request)
}

func connect(ctx context.Context, dir string, request Request) (*Attachment, error) {
	message, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	isNeeded := !request.Rules.IsEmpty() || request.Added != nil
	conn, err := uplink.Dial(dir, isNeeded, message)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoGateway, err)
	}
	a := &Attachment{dir: dir, conn: conn, events: json.NewDecoder(conn), done: make(chan struct{})}
	if !isNeeded && uplink.IsWaiting(dir) {
		return a, nil
	}
	if err := a.awaitServed(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return a, nil
}

func (a *Attachment) awaitServed(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { a.conn.Close() })()
	var first event
	err := a.events.Decode(&first)
	switch {
	case ctx.Err() != nil:
		// It may still apply earlier rules, so another must not be started beside it.
		return fmt.Errorf("waiting for the sandbox's gateway: %w", ctx.Err())
	case err != nil:
		return fmt.Errorf("%w: %w", errNoGateway, err)
	case first.Error != "":
		return abi.Errorf(abi.NotConfigured, "the sandbox's network cannot be set up: %s", first.Error)
	}
	a.isServed = true
	return nil
}

// listen answers questions and gathers notices, until the connection closes.
func (a *Attachment) listen(ctx context.Context, ask Asker) {
	defer close(a.done)
	for {
		var e event
		if a.events.Decode(&e) != nil {
			return
		}
		a.notices = append(a.notices, e.Notices...)
		if e.Ask != "" && ask != nil && ctx.Err() == nil {
			answer := reply{Host: e.Ask, Answer: ask(ctx, e.Ask)}
			if answer.Answer == Unasked {
				answer.Answer, answer.Unasked = Deny, true
			}
			_ = json.NewEncoder(a.conn).Encode(answer) // the command may have ended
		}
	}
}

// Close is called when the command has ended. It returns notices of what the sandbox was refused since the
// last command did, by which time that is in the log.
func (a *Attachment) Close() []string {
	a.cancel()
	if a.isServed || !uplink.IsWaiting(a.dir) {
		// If either fails, so does the next read.
		_ = a.conn.CloseWrite()
		_ = a.conn.SetReadDeadline(time.Now().Add(answerTimeout))
		<-a.done
	}
	a.conn.Close()
	<-a.done
	return a.notices
}
