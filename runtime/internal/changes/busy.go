package changes

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
)

// An occasion is why a checkpoint is taken. It decides which busy files are put off until a later one:
// a server's log would put every undo in conflict, and its copies would crowd out the commands' changes.
type occasion int

const (
	onRequest  occasion = iota // nothing is put off
	beforeCall                 // logs are
	afterCall                  // and so are files that are still being written
	onSchedule                 // likewise
)

// busyFiles are those that a long-lived process keeps changing.
type busyFiles struct {
	// logs have been written while no command ran. A logger may close its file after each line.
	logs map[string]bool
	// putOff is what the last checkpoint skipped.
	putOff []string
}

// choose sets what a checkpoint skips, and has it look at what the last one did.
func (b *busyFiles) choose(why occasion, t *touched) {
	for _, path := range b.putOff {
		t.folders = append(t.folders, filepath.Dir(path))
	}
	switch why {
	case onRequest:
		b.putOff = nil
	case beforeCall:
		b.putOff = slices.Collect(maps.Keys(b.logs))
	case afterCall, onSchedule:
		b.putOff = slices.AppendSeq(t.open, maps.Keys(b.logs))
	}
}

// noteLogs is given a change that no command made.
func (b *busyFiles) noteLogs(root string, change *checkpoint.Change) {
	const most = 100
	for _, p := range change.Paths {
		isLog := filepath.Ext(p.Path) == ".log" || filepath.Base(p.Path) == "nohup.out"
		if isLog && p.Action != checkpoint.Deleted && len(b.logs) < most {
			if b.logs == nil {
				b.logs = map[string]bool{}
			}
			b.logs[filepath.Join(root, p.Path)] = true
		}
	}
}
