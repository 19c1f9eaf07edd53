package runtime

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/backend"
)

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
	backends := p.backends.All()
	rows := make([][]config.Finding, len(backends))
	var examined sync.WaitGroup
	for i, b := range backends {
		examined.Go(func() { rows[i] = r.backendFindings(ctx, p, b) })
	}
	examined.Wait()

	findings := slices.Concat(p.config.Findings(), slices.Concat(rows...), r.TryCommand(ctx, ""))
	for i := range findings {
		findings[i].Detail = p.printable(findings[i].Detail)
	}
	return findings, nil
}

func (r *Runtime) backendFindings(ctx context.Context, p *policy, entry backend.Entry) (findings []config.Finding) {
	name := entry.Manifest().Name
	checks, err := r.quickHealth(ctx, p, entry)
	if err != nil {
		checks = []abi.Check{{Label: "health", Detail: err.Error()}}
	}
	for _, check := range checks {
		finding := config.Finding{Status: config.OK, Label: name + ": " + check.Label, Detail: check.Detail}
		if !check.OK {
			finding.Status = Unused
			if strings.EqualFold(name, p.config.String("terminal.backend")) {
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
// first finding says where it ran or why not, and any others are warnings. It changes
// no sandbox: unless one runs with today's settings, it makes its own and removes it.
func (r *Runtime) TryCommand(ctx context.Context, name string) []config.Finding {
	const label = "test command"
	session := r.Session("doctor-" + rand.Text())
	command := Command{Backend: name, Text: `echo "host $HOSTNAME, uid $UID, directory $PWD"`}
	result, err := session.exec(ctx, command, true)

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
