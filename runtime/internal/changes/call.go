// Package changes takes checkpoints around the work that sandboxes do in a workspace.
package changes

import (
	"context"

	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// A Kind says what made a step.
type Kind string

// The kinds of work.
const (
	Command Kind = "command"
	Job     Kind = "job"
	Run     Kind = "run"
	Write   Kind = "write"
)

// Work is something that a session does.
type Work struct {
	Kind    Kind
	Command string
}

// A Manager is one runtime's way to checkpoints.
type Manager struct{}

// A Call is one piece of work between two checkpoints.
type Call struct{}

// Prepare does nothing until a method of the call is used.
func (m *Manager) Prepare(context.Context, Work, *notice.List) *Call { return &Call{} }

// Coverage is for [consent.Caller].
func (c *Call) Coverage(sandbox.Target) func() (consent.Coverage, bool) { return nil }

// Begin takes the checkpoint before the work.
func (c *Call) Begin(sandbox.Target) error { return nil }

// End takes the checkpoint after it.
func (c *Call) End() {}

// Close lets go of what the manager has open.
func (m *Manager) Close() {}
