package protect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/plaintext"
)

const (
	maxNotices  = 8
	maxListed   = 5
	maxPathText = 300
)

// notices collects what the next result should say, with one notice for each protected folder.
type notices struct {
	groups []*noticeGroup
	more   int // changes that did not fit
	other  []string
}

type noticeGroup struct {
	top, why, kind string
	paths, keys    []string
	ids            []string
	aside          string
}

// tookBack notes a change. It has no id if it was moved to aside instead of being held.
func (n *notices) tookBack(record heldRecord, aside string) {
	i := slices.IndexFunc(n.groups, func(g *noticeGroup) bool { return g.top == string(record.Top) })
	if i < 0 && len(n.groups) == maxNotices {
		n.more++
		return
	}
	if i < 0 {
		i, n.groups = len(n.groups), append(n.groups, &noticeGroup{top: string(record.Top), why: record.Why})
	}
	g := n.groups[i]
	g.kind, g.paths, g.keys = record.Kind, addNew(g.paths, string(record.File)), addNew(g.keys, record.Keys...)
	if aside != "" {
		g.aside = aside
	} else if record.ID != "" {
		g.ids = addNew(g.ids, record.ID)
	}
}

func (n *notices) say(format string, args ...any) {
	if len(n.other) < maxNotices {
		n.other = addNew(n.other, plaintext.Cut(fmt.Sprintf(format, args...), 3*maxPathText))
	}
}

// take returns the notices and forgets them.
func (n *notices) take() (texts []string) {
	for _, g := range n.groups {
		texts = append(texts, g.text())
	}
	if n.more > 0 {
		texts = append(texts, fmt.Sprintf(
			"the jail took back %d more changes to protected files; `hermbox held` lists them for the user", n.more))
	}
	texts = append(texts, n.other...)
	*n = notices{}
	return texts
}

func (g *noticeGroup) text() string {
	what := "the change to " + listed(g.paths)
	if len(g.keys) > 0 {
		what = "the change to " + listed(g.keys) + " in " + listed(g.paths)
	} else if g.kind == HeldRemoval {
		what = "the removal of " + listed(g.paths)
	}
	text := fmt.Sprintf("the jail took back %s: %s.", what, plaintext.Line(g.why))
	if len(g.ids) == 1 {
		text += " The user can review and apply it with `hermbox held show " + g.ids[0] + "`."
	} else if len(g.ids) > 1 {
		text += " The user can review and apply it with `hermbox held`."
	}
	if g.aside != "" {
		text += " What could not be held is in " + plaintext.Cut(g.aside, maxPathText) + "."
	}
	return text + " If no command of yours did this, it was the user's own edit: tell them." +
		" Do not try again; to let commands change it, the user can add " +
		plaintext.Cut(g.top, maxPathText) + " to jail_write"
}

func listed(items []string) string {
	var shown []string
	for _, item := range items[:min(len(items), maxListed)] {
		shown = append(shown, plaintext.Cut(item, maxPathText))
	}
	if len(items) > maxListed {
		shown = append(shown, "more")
	}
	return strings.Join(shown, ", ")
}

// addNew keeps one more than is listed, to tell that there were more.
func addNew(list []string, items ...string) []string {
	for _, item := range items {
		if len(list) <= max(maxListed, maxNotices) && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
