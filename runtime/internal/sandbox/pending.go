package sandbox

import (
	"os"
	"path/filepath"

	"github.com/hermbox/hermbox/internal/statefile"
)

const pendingFormat = 1

// pendingNotices tell what happened to a sandbox when something other than a command started it
// again, such as a transfer. That has no result to say so in, so the next command's does.
type pendingNotices struct {
	Notices   []string `json:"notices"`
	Recreated bool     `json:"recreated,omitempty"`
}

func (t Target) pendingFile() string { return filepath.Join(t.Spec.Dir, "untold.json") }

// savePendingNotices replaces those of an earlier generation.
func (l *Lease) savePendingNotices(notices []string) {
	if len(notices) == 0 {
		return
	}
	pending := pendingNotices{Recreated: l.recreated}
	for _, text := range notices {
		pending.Notices = append(pending.Notices, l.target.Policy.Printable(text))
	}
	_ = statefile.Save(l.target.pendingFile(), pendingFormat, pending) // they are logged in any case
}

// addPendingNotices keeps what a jail's monitors said during a call that has no result.
func (t Target) addPendingNotices(notices []string) {
	if len(notices) == 0 {
		return
	}
	pending, _ := statefile.Load[pendingNotices](t.pendingFile(), pendingFormat) // there may be none yet
	for _, text := range notices {
		t.Policy.Debug(text)
		pending.Notices = append(pending.Notices, t.Policy.Printable(text))
	}
	_ = statefile.Save(t.pendingFile(), pendingFormat, pending) // they are logged in any case
}

func (l *Lease) takePendingNotices() {
	pending, err := statefile.Load[pendingNotices](l.target.pendingFile(), pendingFormat)
	if err != nil {
		return
	}
	_ = os.Remove(l.target.pendingFile()) // failing that, they are told again
	l.Notices.Add(pending.Notices...)
	l.recreated = l.recreated || pending.Recreated
}
