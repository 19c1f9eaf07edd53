package changes

import (
	"context"
	"fmt"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// Describe says in words what a target's checkpoints hold, or why it has none.
func Describe(t sandbox.Target) string {
	switch {
	case t.Policy == nil:
		return ""
	case writtenWorkspace(t) == "" && t.Location == sandbox.Unconfined:
		return "none on an unconfined backend"
	case writtenWorkspace(t) == "":
		return "none, since the sandbox does not write this workspace"
	case Root(t) == "":
		return "off, by " + config.KeyCheckpoints
	}
	settings := t.Policy.Settings.Checkpoints
	return t.Policy.Printable(fmt.Sprintf(
		"of %s, but for files over %d MB and edits in ignored folders; kept for %d days, in a store of at most %d MB",
		Root(t), settings.FileMB, settings.Days, settings.StoreMB))
}

// DescribeForModel is [Describe] as a line for a prompt, or "".
func DescribeForModel(t sandbox.Target) string {
	if Root(t) == "" {
		return ""
	}
	return fmt.Sprintf("Changes to the workspace are recorded and can be undone, but for files over %d MB. "+
		"In ignored folders, at most a deletion can be.\n", t.Policy.Settings.Checkpoints.FileMB)
}

// Findings takes a checkpoint, as a command would, and says how that went.
func (m *Manager) Findings(ctx context.Context, t sandbox.Target) []config.Finding {
	if Root(t) == "" {
		return nil
	}
	req := requestFor(sayCover, t)
	answer, err := m.ask(ctx, t.Policy, req)
	finding := config.Finding{Status: config.Warn, Label: "checkpoints"}
	if err != nil {
		finding.Detail = "none can be taken, so changes cannot be undone: " + policy.WithHint(err)
		return []config.Finding{finding}
	}
	used, _ := checkpoint.NewStore(req.Setup.Store, req.Setup.Limits).Usage()
	finding.Status, finding.Detail = config.OK, fmt.Sprintf("%s, of which %d MB are used", Describe(t), used>>20)
	if !answer.Watching {
		finding.Detail += "; each one scans the tree, for want of inotify watches or of a local file system"
	}
	return []config.Finding{finding}
}
