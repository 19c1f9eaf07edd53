package runtime

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/config"
)

// Health says whether a backend could work, without creating a sandbox. It asks the
// backend even if policy would not let commands run there.
func (r *Runtime) Health(ctx context.Context, name string) ([]abi.Check, error) {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer end()
	p, err := r.current()
	if err != nil {
		return nil, err
	}
	entry, err := p.backends.Lookup(name)
	if err != nil {
		return nil, p.report(err)
	}
	checks, err := r.diagnose(ctx, p, entry)
	if err != nil {
		checks = append(checks, abi.Check{Label: "health", Detail: withHint(abi.AsError(err))})
	}
	if len(checks) == 0 {
		checks = []abi.Check{{OK: true, Label: "health", Detail: "needs no set-up"}}
	}
	for i, check := range checks {
		checks[i].Label, checks[i].Detail = p.printable(check.Label), p.printable(check.Detail)
	}
	return checks, nil
}

func (r *Runtime) diagnose(ctx context.Context, p *policy, entry backend.Entry) ([]abi.Check, error) {
	if err := p.config.Usable(entry.Manifest().Name); err != nil {
		return nil, err
	}
	sandbox, err := r.blankSandbox(p, entry)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a first compilation counts too
	defer cancel()
	return entry.Doctor(ctx, sandbox)
}

func withHint(err *abi.Error) string {
	if err.Hint == "" {
		return err.Message
	}
	return err.Message + "; " + err.Hint
}

// Doctor examines the configuration and every backend, and runs one real command where
// commands run. Only the selected backend's faults count as failures.
func (r *Runtime) Doctor(ctx context.Context) ([]config.Finding, error) {
	p, err := r.current()
	if err != nil {
		return nil, err
	}
	backends, err := r.Backends()
	if err != nil {
		return nil, err
	}
	rows := make([][]config.Finding, len(backends))
	var examined sync.WaitGroup
	for i, b := range backends {
		examined.Go(func() { rows[i] = r.backendFindings(ctx, b) })
	}
	examined.Wait()

	findings := slices.Concat(p.config.Findings(), slices.Concat(rows...), r.TryCommand(ctx, ""))
	for i := range findings {
		findings[i].Detail = p.printable(findings[i].Detail)
	}
	return findings, nil
}

func (r *Runtime) backendFindings(ctx context.Context, b BackendInfo) (findings []config.Finding) {
	checks, err := r.Health(ctx, b.Name)
	if err != nil {
		checks = []abi.Check{{Label: "health", Detail: err.Error()}}
	}
	for _, check := range checks {
		finding := config.Finding{Status: config.OK, Label: b.Name + ": " + check.Label, Detail: check.Detail}
		if !check.OK {
			finding.Status = Unused
			if b.Selected {
				finding.Status = config.Fail
			}
		}
		findings = append(findings, finding)
	}
	return findings
}

// Unused is the status of a backend that is not ready, and is not the selected one.
const Unused config.Status = "unused"

// TryCommand runs a real command on a backend, or on the selected one if name is empty. The
// first finding says where it ran or why not, and any others are warnings.
func (r *Runtime) TryCommand(ctx context.Context, name string) []config.Finding {
	const label = "test command"
	session := r.Session("doctor-" + rand.Text())
	defer session.Close(context.WithoutCancel(ctx)) //nolint:errcheck // a sandbox that stays is listed, and swept
	result, err := session.Exec(ctx, Command{Backend: name, Text: `echo "host $HOSTNAME, uid $UID, directory $PWD"`})

	finding := config.Finding{Status: config.OK, Label: label, Detail: fmt.Sprintf("ran on %s: %s", result.Backend, plaintext.Cut(strings.TrimSpace(result.Stdout), 300))}
	if err != nil {
		finding.Status, finding.Detail = config.Fail, withHint(result.Error)
	} else if result.ExitCode != 0 {
		finding.Status, finding.Detail = config.Fail, fmt.Sprintf("ended on %s with status %d: %s", result.Backend, result.ExitCode, plaintext.Cut(result.Stderr, 300))
	}
	findings := []config.Finding{finding}
	for _, notice := range result.Notices {
		findings = append(findings, config.Finding{Status: config.Warn, Label: label, Detail: notice})
	}
	return findings
}
