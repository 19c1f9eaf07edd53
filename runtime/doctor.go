package runtime

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/internal/overview"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// A Summary says where the next command would run, and under what policy.
type Summary = overview.Summary

// Summary takes the steps that lead up to a command, and reports where they lead.
func (r *Runtime) Summary() (Summary, error) {
	return fromPolicy(r, func(p *policy.Policy) (Summary, error) {
		choice, t, problem := r.locate(p, config.Call{}, DefaultSession, nil)
		return overview.Summarize(r.sandboxes, p, choice, t, problem)
	})
}

// Doctor examines the configuration and every backend, and runs one real command where
// commands run. Only the selected backend's faults count as failures.
func (r *Runtime) Doctor(ctx context.Context) (findings []config.Finding, err error) {
	err = r.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		_, t, _ := r.locate(p, config.Call{}, DefaultSession, nil) // the test command tells of an error
		findings = slices.Concat(p.Config.Findings(), overview.BackendFindings(ctx, r.sandboxes, p),
			r.TryCommand(ctx, ""), r.changes.Findings(ctx, t), overview.HeldFindings(p))
		for i := range findings {
			findings[i].Detail = p.Printable(findings[i].Detail)
		}
		return nil
	})
	return findings, err
}

// TryCommand runs a real command on a backend, or on the selected one if name is empty. The
// first finding says where it ran or why not, and any others are warnings. It changes
// no sandbox: unless one runs with today's settings, it makes its own and removes it.
func (r *Runtime) TryCommand(ctx context.Context, name string) []config.Finding {
	const label = "test command"
	command := Command{Backend: name, Text: `echo "host $HOSTNAME, uid $UID, directory $PWD"`}
	result, err := r.Session("doctor-"+rand.Text()).trial(ctx, command)

	finding := config.Finding{Status: config.Fail, Label: label}
	switch {
	case err != nil:
		finding.Detail = policy.WithHint(err)
	case result.ExitCode != 0:
		finding.Detail = fmt.Sprintf("ended on %s with status %d: %s",
			result.Backend, result.ExitCode, plaintext.Cut(result.Stderr, 300))
	default:
		finding.Status = config.OK
		finding.Detail = fmt.Sprintf("ran on %s: %s", result.Backend,
			plaintext.Cut(strings.TrimSpace(result.Stdout), 300))
	}
	findings := []config.Finding{finding}
	for _, text := range result.Notices {
		findings = append(findings, config.Finding{Status: config.Warn, Label: label, Detail: text})
	}
	return findings
}

// trial is [Session.Exec] for a diagnostic's command, which has no session and disturbs no sandbox.
func (s *Session) trial(ctx context.Context, command Command) (Result, error) {
	return s.withReport(ctx, command, func(ctx context.Context, p *policy.Policy, report *report) error {
		target, err := s.locateCommand(p, command, report)
		if err != nil {
			return err
		}
		if _, err := s.runtime.consent.Approve(ctx, target, store.Session{}, command.request(), nil); err != nil {
			return err
		}
		return s.runtime.sandboxes.Trial(ctx, target, &report.notices, func(lease *sandbox.Lease) error {
			start := lease.Target().FirstDir(lease.Notices)
			ran, err := runShell(ctx, lease, command, start, shell.State{})
			report.result, report.startDir = ran.result, start.Dir
			if start.From == "" {
				return err
			}
			return start.Explain(err)
		})
	})
}
