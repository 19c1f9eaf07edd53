package shell

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// Limits for one sandbox. A runner takes nine processes, and containers allow few, so a
// burst of short commands shares usualRunners. A call that has queued for maxQueueing is
// behind long ones, and gets a runner of its own.
const (
	usualRunners = 12
	maxRunners   = 64
	maxQueueing  = time.Second

	maxIdle     = 6
	maxIdleTime = 2 * time.Minute
	// maxSilence is how long an idle runner has to answer before another takes its place.
	maxSilence = 5 * time.Second
)

// A pool holds the links to one sandbox.
type pool struct {
	usual, all chan struct{} // semaphores
	uploaders  atomic.Int32  // see [spoolInput]

	mu      sync.Mutex
	idle    []idleLink
	leaving map[*link]bool // hung up, with the backend not yet done
	calls   int
	dropped bool
}

type idleLink struct {
	*link
	expiry *time.Timer
}

func (r *Runner) pool(key string) *pool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pools == nil {
		r.pools = map[string]*pool{}
	}
	if r.pools[key] == nil {
		r.pools[key] = &pool{
			usual:   make(chan struct{}, usualRunners),
			all:     make(chan struct{}, maxRunners),
			leaving: map[*link]bool{},
		}
	}
	return r.pools[key]
}

// Drop retires the runners of each sandbox whose key starts with prefix, and waits for
// the backend to let go of them. One that is busy retires when its command ends.
func (r *Runner) Drop(prefix string) {
	r.spare.drop(prefix)
	var leaving []*link
	r.mu.Lock()
	for key, p := range r.pools {
		if strings.HasPrefix(key, prefix) {
			delete(r.pools, key)
			leaving = append(leaving, p.drop()...)
		}
	}
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), controlTimeout)
	defer cancel()
	for _, l := range leaving {
		await(ctx, l.done)
	}
}

func (p *pool) drop() (leaving []*link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.idle {
		l.expiry.Stop()
		p.closeLinkLocked(l.link)
	}
	p.idle, p.dropped = nil, true
	return slices.Collect(maps.Keys(p.leaving))
}

// run runs a call when its turn has come.
func (p *pool) run(ctx context.Context, sandbox Sandbox, call Call) (Outcome, error) {
	select {
	case p.usual <- struct{}{}:
		defer func() { <-p.usual }()
	case <-time.After(maxQueueing):
	case <-ctx.Done():
	}
	select {
	case p.all <- struct{}{}:
		defer func() { <-p.all }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return notStarted(ctx)
	}
	p.mu.Lock()
	p.calls++
	p.mu.Unlock()
	return p.runNow(ctx, sandbox, call, func(tag string, pid int) error { return p.kill(sandbox, tag, pid) })
}

// kill ends a command's processes from a second runner, as the first may be busy with
// the command's input.
func (p *pool) kill(sandbox Sandbox, tag string, pid int) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), controlTimeout, errTimeout)
	defer cancel()
	call := Call{Text: fmt.Sprintf("%send_command %s %d", compact(killScript), tag, pid), Dir: "/", Stdout: io.Discard}
	_, err := p.runNow(ctx, sandbox, call, func(string, int) error { return errTimeout })
	return err
}

func (p *pool) runNow(
	ctx context.Context, sandbox Sandbox, call Call, kill func(tag string, pid int) error,
) (Outcome, error) {
	e := p.resume(ctx, call)
	if e == nil {
		var err error
		if sandbox.Transport == abi.Simple {
			e, err = openSimple(ctx, sandbox, &p.uploaders, call)
		} else {
			e, err = openDuplex(ctx, sandbox.Execute, call)
		}
		if err != nil {
			return Outcome{}, err
		}
		if !e.awaitReady(ctx) {
			p.closeLink(e.link)
			return e.startFailure(ctx)
		}
	}
	outcome, err := e.finish(ctx, kill)
	switch {
	case sandbox.Transport == abi.Simple:
		p.closeLink(e.link)
		// The spool may hold secrets, so the call lasts until it is removed.
		ctx, cancel := context.WithTimeout(context.Background(), controlTimeout)
		defer cancel()
		await(ctx, e.link.done)
	case e.reusable():
		e.link.tag = ""
		p.keep(e.link)
	default:
		p.closeLink(e.link)
		if err == nil && p.wantsSpare() {
			if l, err := dial(sandbox.Execute); err == nil {
				p.keep(l)
			}
		}
	}
	return outcome, err
}

func dial(execute Execute) (*link, error) {
	l := newLink()
	l.live = true
	if err := l.connect(execute); err != nil {
		return nil, err
	}
	l.send(l.program()) // it fits in the pipe
	return l, nil
}

func openDuplex(ctx context.Context, execute Execute, call Call) (*exchange, error) {
	l, err := dial(execute)
	if err != nil {
		return nil, err
	}
	go l.send(l.request(ctx, call))
	return newExchange(l, call), nil
}

// resume gets a shell ready on an idle link. It returns nil if there is none that works.
func (p *pool) resume(ctx context.Context, call Call) *exchange {
	l := p.take(func(*link) bool { return true })
	if l == nil {
		return nil
	}
	go l.send(l.request(ctx, call))
	e := newExchange(l, call)
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	if e.awaitReady(ctx) {
		return e
	}
	p.closeLink(l)
	return nil
}

// take removes the idle link that was used last, of those that are wanted.
func (p *pool) take(wanted func(*link) bool) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, l := range slices.Backward(p.idle) {
		if wanted(l.link) {
			l.expiry.Stop()
			p.idle = slices.Delete(p.idle, i, i+1)
			return l.link
		}
	}
	return nil
}

// residentLocked is false until a second call shows that working ahead will pay.
func (p *pool) residentLocked() bool { return p.calls > 1 && !p.dropped }

func (p *pool) wantsSpare() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.residentLocked() && len(p.idle) == 0
}

func (p *pool) keep(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dropped || len(p.idle) == maxIdle {
		p.closeLinkLocked(l)
		return
	}
	if p.residentLocked() {
		l.send(l.prepare()) // it fits in the pipe
	}
	p.idle = append(p.idle, idleLink{l, time.AfterFunc(maxIdleTime, func() {
		if p.take(func(idle *link) bool { return idle == l }) != nil {
			p.closeLink(l)
		}
	})})
}

func (p *pool) closeLink(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLinkLocked(l)
}

func (p *pool) closeLinkLocked(l *link) {
	l.closeInput()
	maps.DeleteFunc(p.leaving, func(l *link, _ bool) bool { return closed(l.done) })
	p.leaving[l] = true
}
