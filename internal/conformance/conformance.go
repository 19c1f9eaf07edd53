// Package conformance checks that a backend behaves as every backend must. It knows
// nothing of the backend but its name, and looks at a sandbox only through commands.
package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A Case is one thing that an agent's commands do to a shell.
type Case struct {
	Name  string
	check func(*probe)
}

// Cases returns the cases that can share a sandbox.
func Cases() []Case {
	return slices.Concat(streamCases(), stateCases(), processCases(), fileCases(), jobCases())
}

// Run runs the case in sessions of its own, and closes them whatever happens.
func (c Case) Run(ctx context.Context, rt *runtime.Runtime, backend string) (err error) {
	p := (&probe{ctx: ctx, runtime: rt, backend: backend, sessions: new([]*runtime.Session)}).another()
	defer func() {
		cause, closeErr := recover(), p.close()
		failed, ok := cause.(failure)
		if cause != nil && !ok {
			panic(cause)
		}
		err = errors.Join(failed.error, closeErr)
	}()
	if !strings.HasPrefix(c.Name, lifecycle) {
		p.enterScratchDir()
	}
	c.check(p)
	return nil
}

// A probe is a session that starts in an empty directory. Its methods end the case
// at the first surprise.
type probe struct {
	ctx       context.Context
	runtime   *runtime.Runtime
	backend   string
	session   *runtime.Session
	sessionID string
	sessions  *[]*runtime.Session
	dir       string
	// leftovers are commands that remove what the case has left outside dir.
	leftovers []string
}

type failure struct{ error }

func (p *probe) require(ok bool, format string, args ...any) {
	if !ok {
		panic(failure{fmt.Errorf(format, args...)})
	}
}

// another returns a probe with a new session.
func (p *probe) another() *probe {
	next := *p
	next.sessionID = "conformance-" + rand.Text()
	next.session = p.runtime.Session(next.sessionID)
	*p.sessions = append(*p.sessions, next.session)
	return &next
}

// enterScratchDir accepts only the name that it chose, since the directory will be removed.
func (p *probe) enterScratchDir() {
	name := "hermbox-conformance-" + rand.Text()
	result := p.run(`for dir in "${TMPDIR:-/tmp}" ~ .; do mkdir -m 700 "$dir/` + name + `" && cd -P "$dir/` + name +
		`" && pwd && break; done`)
	if result.Error != nil {
		panic(failure{fmt.Errorf("the backend cannot run a command: %w", result.Error)})
	}
	dir := strings.TrimSuffix(result.Stdout, "\n")
	p.require(strings.HasPrefix(dir, "/") && strings.HasSuffix(dir, "/"+name),
		"no scratch directory could be made in the sandbox: %s", describe(result))
	p.dir = dir
}

func (p *probe) close() (err error) {
	if p.ctx.Err() != nil {
		// The service may be what hangs, and the caller is waiting to destroy the sandbox.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), settleTime)
		defer cancel()
		p.ctx = ctx
	} else {
		p.ctx = context.WithoutCancel(p.ctx)
	}
	if p.dir != "" {
		// Cases write the pid of whatever they leave running to a file. The session is
		// new because a case may have left its own unusable.
		p.another().exec(runtime.Command{
			Cwd: p.dir, Text: `kill $(cat ./*.pid); cd /; rm -r -- ` + shellword.Quote(p.dir),
		})
	}
	if len(p.leftovers) > 0 {
		p.another().run(strings.Join(p.leftovers, "; "))
	}
	for _, session := range *p.sessions {
		if closeErr := session.Close(p.ctx); !errors.Is(closeErr, runtime.ErrNoSession) {
			err = errors.Join(err, closeErr)
		}
	}
	return err
}

// caseTimeout is a timeout that no case should reach. Where a call must not wait for
// something, that thing takes longer still.
const caseTimeout = 60 * time.Second

func (p *probe) exec(command runtime.Command) runtime.Result {
	command.Backend, command.Approved = p.backend, true
	if command.Timeout == 0 {
		command.Timeout = caseTimeout
	}
	result, _ := p.session.Exec(p.ctx, command) // the result holds the error
	// On a busy machine a short timeout can pass before the shell starts. Nothing has run then.
	for retries := 2; retries > 0 && command.Timeout < caseTimeout && neverStarted(result); retries-- {
		result, _ = p.session.Exec(p.ctx, command)
	}
	return result
}

func neverStarted(result runtime.Result) bool {
	return result.Error != nil && errors.Is(result.Error, backend.ErrSlowStart)
}

func (p *probe) run(text string) runtime.Result { return p.exec(runtime.Command{Text: text}) }

// output returns the stdout of a command that must succeed.
func (p *probe) output(text string) string {
	result := p.run(text)
	p.require(result.Status == runtime.StatusOK && result.ExitCode == 0, "%.200q: %s", text, describe(result))
	return result.Stdout
}

// prints runs a command that must succeed, with exactly this output and no other.
func (p *probe) prints(text, stdout string) { p.gives(text, 0, stdout, "") }

func (p *probe) gives(text string, exitCode int, stdout, stderr string) runtime.Result {
	result := p.run(text)
	p.require(result.Status == runtime.StatusOK && result.ExitCode == exitCode &&
		result.Stdout == stdout && result.Stderr == stderr,
		"%.200q: want exit code %d, stdout %.200q and stderr %.200q; %s",
		text, exitCode, stdout, stderr, describe(result))
	return result
}

// notice requires that a result has a notice with the given words.
func (p *probe) notice(result runtime.Result, words string) {
	p.require(slices.ContainsFunc(result.Notices, func(n string) bool { return strings.Contains(n, words) }),
		"want a notice with %q; %s", words, describe(result))
}

func describe(r runtime.Result) string {
	text := fmt.Sprintf("got status %s, exit code %d, stdout %.200q, stderr %.200q, notices %q",
		r.Status, r.ExitCode, r.Stdout, r.Stderr, r.Notices)
	if r.Error != nil {
		text += fmt.Sprintf(", error (%s): %s", r.Error.Kind, r.Error.Message)
	}
	return text
}
