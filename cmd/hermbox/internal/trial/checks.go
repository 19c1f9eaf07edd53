package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/conformance"
	"github.com/hermbox/hermbox/runtime"
)

// The checks besides the conformance suite's.
const (
	checkDoctor      = "doctor finds no fault"
	checkFirst       = "a first command runs"
	checkEnvironment = "no secret is in the sandbox's environment"
	checkCleanup     = "cleanup destroys the sandbox"
	checkFiles       = "no secret is in hermbox's files or in the trace"
)

// ErrNoCheck says that [Options.Only] chooses nothing.
var ErrNoCheck = errors.New("the pattern matches no check")

func checkNames() []string {
	names := []string{checkDoctor, checkFirst, checkEnvironment, checkCleanup, checkFiles}
	for _, c := range slices.Concat(conformance.Cases(), conformance.LifecycleCases()) {
		names = append(names, c.Name)
	}
	return names
}

func (o Options) chooses(name string) bool { return o.Only == nil || o.Only.MatchString(name) }

// check returns the cause if ctx is done, after reporting the check that was cut short.
func (t *trial) check(ctx context.Context) error {
	run := func(name string, check func() error) {
		if ctx.Err() == nil && t.chooses(name) {
			err := check()
			t.report(name, cmp.Or(context.Cause(ctx), err))
		}
	}
	runCases := func(cases []conformance.Case) {
		for _, c := range cases {
			run(c.Name, func() error { return c.Run(ctx, t.rt, t.name) })
		}
	}
	run(checkDoctor, func() error { return t.doctor(ctx) })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// This session keeps the sandbox up between the cases that share it.
	session := t.rt.Session("trial")
	_, err := t.output(ctx, session, "true")
	t.report(checkFirst, cmp.Or(context.Cause(ctx), err))
	if err != nil {
		return context.Cause(ctx)
	}
	run(checkEnvironment, func() error { return t.searchEnvironment(ctx, session) })
	runCases(conformance.Cases())
	runCases(conformance.LifecycleCases())
	return context.Cause(ctx)
}

func (t *trial) doctor(ctx context.Context) error {
	checks, err := t.rt.Health(ctx, t.name)
	for _, check := range checks {
		if !check.OK {
			err = errors.Join(err, fmt.Errorf("%s: %s", check.Label, check.Detail))
		}
	}
	return err
}

func (t *trial) output(ctx context.Context, session *runtime.Session, text string) (string, error) {
	result, err := session.Exec(ctx, runtime.Command{Backend: t.name, Text: text})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%q ended with status %d: %.200s", text, result.ExitCode, result.Stderr)
	}
	return result.Stdout, err
}

func (t *trial) destroy(ctx context.Context) error {
	sandboxes, err := t.rt.Sandboxes()
	for _, sandbox := range sandboxes {
		if removeErr := t.rt.RemoveSandbox(ctx, sandbox.ID, true); removeErr != nil {
			err = errors.Join(err,
				abi.AsError(removeErr).WithHint("if %s exists at the service, delete it there", sandbox.ID))
		}
	}
	return err
}
