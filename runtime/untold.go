package runtime

import (
	"os"
	"path/filepath"

	"github.com/hermbox/hermbox/internal/statefile"
)

const untoldFormat = 1

// An untold is what happened to a sandbox when something other than a command started it again,
// such as a transfer. That has no result to say so in, so the next command's does.
type untold struct {
	Notices   []string `json:"notices"`
	Recreated bool     `json:"recreated,omitempty"`
}

func (t *target) untoldFile() string { return filepath.Join(t.sandbox.Dir, "untold.json") }

// saveUntold replaces what an earlier life left.
func (t *target) saveUntold(notices []string) {
	if len(notices) == 0 {
		return
	}
	news := untold{Recreated: t.recreated}
	for _, notice := range notices {
		news.Notices = append(news.Notices, t.printable(notice))
	}
	_ = statefile.Save(t.untoldFile(), untoldFormat, news) // they are logged in any case
}

func (t *target) takeUntold() {
	news, err := statefile.Load[untold](t.untoldFile(), untoldFormat)
	if err != nil {
		return
	}
	_ = os.Remove(t.untoldFile()) // failing that, they are told again
	t.notices, t.recreated = append(t.notices, news.Notices...), t.recreated || news.Recreated
}
