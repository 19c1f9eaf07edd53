package changes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// maxCommand is how much of a command's text is kept with its change.
const maxCommand = 1000

// Work is something that a session does.
type Work struct {
	Kind    Kind
	Command string
}

// Changed is a result's short account of what its command did to the workspace.
type Changed struct {
	// ID names the change, or the last of them if the command ran beside others or for long.
	ID int `json:"id"`
	// Paths are a few of them, from the workspace's root. Count is how many there are.
	Paths []string `json:"paths"`
	Count int      `json:"count"`
}

// summarize lists the paths that are nearest the top, since they say most about the rest.
func summarize(id int, paths []string) Changed {
	depth := func(path string) int { return strings.Count(strings.TrimSuffix(path, "/"), "/") }
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(depth(a)-depth(b), strings.Compare(a, b)) })
	listed := paths[:min(len(paths), maxListed)]
	slices.Sort(listed)
	return Changed{ID: id, Paths: listed, Count: len(paths)}
}

// A Call is one piece of work between two checkpoints. It is not safe for concurrent use.
type Call struct {
	// Work may be changed until Begin.
	Work

	ctx     context.Context // consent calls back without one
	manager *Manager
	notices *notice.List
	// promised is set once approval has been told that there is a checkpoint.
	promised bool

	policy           *policy.Policy
	backend, session string
	request          request
	link             *link // between Begin and End
}

// Prepare returns a call that has done nothing yet.
func (m *Manager) Prepare(ctx context.Context, work Work, notices *notice.List) *Call {
	return &Call{Work: work, ctx: ctx, manager: m, notices: notices}
}

func requestFor(v verb, t sandbox.Target) request {
	return request{Verb: v, Setup: setupOf(t), Writer: writer{Sandbox: refOf(t)}}
}

// Coverage returns a function for [consent.Caller], which takes a checkpoint and says what it holds.
func (c *Call) Coverage(t sandbox.Target) func() (consent.Coverage, bool) {
	return func() (consent.Coverage, bool) {
		if Root(t) == "" {
			return consent.Coverage{}, false
		}
		req := requestFor(sayCover, t)
		answer, err := c.manager.ask(c.ctx, t.Policy, req)
		if c.promised = err == nil; err != nil {
			c.sayUncovered(err)
		}
		return coverageOf(req.Setup.Roots, answer.LeftOut), err == nil
	}
}

func coverageOf(roots []string, omissions []checkpoint.Omission) consent.Coverage {
	coverage := consent.Coverage{Roots: roots}
	for _, omission := range omissions {
		if omission.Reason == checkpoint.Hidden || omission.Reason == checkpoint.Special {
			continue // commands cannot touch the one, and the other holds no data
		}
		coverage.LeftOut = append(coverage.LeftOut, omission.Path)
		if !omission.Ignored {
			coverage.Unignored = append(coverage.Unignored, omission.Path)
		}
	}
	return coverage
}

func (c *Call) sayUncovered(err error) {
	c.notices.Add("no checkpoint could be taken, so changes cannot be undone: " + policy.WithHint(err))
}

// Begin takes the checkpoint before the work. If that fails the work may go ahead, with a notice,
// unless approval counted on it.
func (c *Call) Begin(t sandbox.Target) error {
	if c.link != nil || Root(t) == "" {
		return nil
	}
	c.policy, c.request = t.Policy, requestFor(sayBegin, t)
	c.backend, c.session = t.Name, t.Session
	w := &c.request.Writer
	w.Kind, w.Session = c.Kind, w.Sandbox.session(t.Policy.Secrets.Mask(t.Session))
	if w.Command = t.Policy.MaskForStorage(c.Command); len(w.Command) > maxCommand {
		w.Command = w.Command[:plaintext.CharacterStart(w.Command, maxCommand)] + "…"
	}

	l, answer, err := c.manager.send(c.ctx, c.policy, nil, c.request)
	c.link = l
	c.notices.Add(answer.Notices...)
	switch {
	case c.ctx.Err() != nil:
		err = c.ctx.Err()
	case err != nil && c.promised:
		err = abi.Errorf(abi.AsError(err).Kind, "nothing was run, since the checkpoint failed: %w", err).
			WithHint("try again, and approval will ask if need be; or set %s to false", config.KeyCheckpoints)
	case err != nil:
		c.sayUncovered(err)
		return nil
	}
	if err != nil {
		c.End("")
	}
	return err
}

// End takes the checkpoint after the work, and returns what has changed, or nil. It does nothing
// unless the work has begun. If job is set, the work goes on as that job.
func (c *Call) End(job string) *Changed {
	if c.link == nil {
		return nil
	}
	c.request.Verb, c.request.Writer.Job = sayEnd, job
	l, answer, err := c.manager.send(context.WithoutCancel(c.ctx), c.policy, c.link, c.request)
	if c.link = nil; l != nil {
		c.manager.keep(l)
	}
	c.notices.Add(answer.Notices...)
	if err != nil {
		c.sayUncovered(err)
	}
	if answer.Changed.Count == 0 {
		return nil
	}
	for i, path := range answer.Changed.Paths {
		answer.Changed.Paths[i] = c.policy.Printable(path)
	}
	if c.Kind == Write { // a command has an entry of its own
		c.policy.Log(logfile.Entry{
			Kind: logfile.File, Backend: c.backend, Session: c.session, Command: c.Command, Status: "ok",
			Changed: (*logfile.Changed)(&answer.Changed),
		})
	}
	return &answer.Changed
}
