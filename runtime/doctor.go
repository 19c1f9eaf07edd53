package runtime

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Unused is the status of a backend that is not ready, and is not the selected one.
const Unused config.Status = "unused"

// Doctor examines the configuration and every backend, and runs one real command where
// commands run. Only the selected backend's faults count as failures.
func (r *Runtime) Doctor(ctx context.Context) (findings []config.Finding, err error) {
	err = r.call(ctx, func(ctx context.Context, p *policy.Policy) error {
		backends := p.Backends.All()
		rows := make([][]config.Finding, len(backends))
		var examined sync.WaitGroup
		for i, entry := range backends {
			examined.Go(func() { rows[i] = r.backendFindings(ctx, p, entry) })
		}
		examined.Wait()

		findings = slices.Concat(p.Config.Findings(), slices.Concat(rows...), r.TryCommand(ctx, ""))
		_, t, _ := r.locate(p, config.Call{}, DefaultSession, nil) // the test command has told of an error
		findings = append(findings, r.changes.Findings(ctx, t)...)
		if held := heldStore(p).Count(); held > 0 {
			detail := fmt.Sprintf("%d changes to protected files were taken back; `hermbox held` lists them", held)
			findings = append(findings, config.Finding{Status: config.Warn, Label: "held changes", Detail: detail})
		}
		for i := range findings {
			findings[i].Detail = p.Printable(findings[i].Detail)
		}
		return nil
	})
	return findings, err
}

func (r *Runtime) backendFindings(ctx context.Context, p *policy.Policy, entry backend.Entry) (all []config.Finding) {
	name := entry.Manifest().Name
	for _, check := range r.sandboxes.QuickHealth(ctx, p, entry) {
		finding := config.Finding{Status: Unused, Label: name + ": " + check.Label, Detail: check.Detail}
		switch {
		case check.OK:
			finding.Status = config.OK
		case name == p.Settings.Backend:
			finding.Status = config.Fail
		}
		all = append(all, finding)
	}
	return all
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
