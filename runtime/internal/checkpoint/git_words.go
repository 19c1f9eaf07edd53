package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// describeRepos says in words what the edits did to each git directory. The index gives what they left alone.
func (w *locked) describeRepos(ctx context.Context, edits []edit) map[string]string {
	byRepo := map[string][]edit{}
	for _, e := range edits {
		if e.role() != notGit && !w.hidden(e.path) {
			byRepo[e.path[:e.repo]] = append(byRepo[e.path[:e.repo]], e)
		}
	}
	notes := map[string]string{}
	for repo, edits := range byRepo {
		switch first := edits[0]; {
		case first.path == repo && first.old.typ != folder:
			notes[repo] = "repository created"
		case first.path == repo && first.new.typ != folder:
			notes[repo] = "repository deleted"
		case slices.ContainsFunc(edits, edit.matters):
			notes[repo] = firstFew(w.describeRepo(ctx, repo, edits))
		}
	}
	return notes
}

func (w *locked) describeRepo(ctx context.Context, repo string, edits []edit) []string {
	words := w.describeRefs(ctx, repo, edits)
	say := func(text string) {
		if !slices.Contains(words, text) {
			words = append(words, text)
		}
	}
	for _, e := range edits {
		switch role := e.role(); {
		case !e.matters():
		case role == gitIndex:
			say("staged files changed")
		case role == gitState && within(e.path, repo+"/worktrees"):
			say("a linked worktree's state changed")
		case role == gitState:
			say("the state of a merge or rebase changed")
		case role == gitObject && e.new.typ == absent:
			say("objects packed or deleted")
		case role == gitObject && !e.old.sameContent(e.new):
			say("objects overwritten")
		case role == gitLog && e.old.typ == regular && e.new.typ == regular && !e.old.sameContent(e.new):
			say("reflog rewritten")
		case e.old.typ == e.new.typ && e.old.mode != e.new.mode:
			say("modes changed")
		}
	}
	if len(words) == 0 {
		say("references rewritten")
	}
	return words
}

func (w *locked) describeRefs(ctx context.Context, repo string, edits []edit) []string {
	text := func(e entry) string {
		data, _ := w.objects.read(ctx, e) // a damaged copy only makes the words less exact
		return strings.TrimSpace(string(data))
	}
	changed := map[string]edit{}
	for _, e := range edits {
		if e.role() == gitRef && (e.old.typ == regular || e.new.typ == regular) {
			changed[e.path[len(repo)+1:]] = e
		}
	}
	if len(changed) == 0 {
		return nil
	}
	held := w.index.finder()
	versions := func(name string) (old, now string) {
		if e, ok := changed[name]; ok {
			return text(e.old), text(e.new)
		}
		e, _ := held.find(join(repo, name))
		now = text(e)
		return now, now
	}
	oldPacked, newPacked := versions(packedRefs)
	before, after := parsePackedRefs(oldPacked), parsePackedRefs(newPacked)
	names := slices.Collect(maps.Keys(changed))
	if oldPacked != newPacked {
		names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(before)), maps.Keys(after))
	}
	slices.Sort(names)
	var words []string
	for _, name := range slices.Compact(names) {
		old, now := versions(name)
		if old == "" {
			old = before[name]
		}
		if now == "" {
			now = after[name]
		}
		if said := describeRef(name, old, now); old != now && said != "" {
			words = append(words, said)
		}
	}
	return words
}

func describeRef(name, old, now string) string {
	branch, onBranch := strings.CutPrefix(now, "ref: refs/heads/")
	switch {
	case name == packedRefs, name == "refs/stash", name == "reftable/tables.list":
		return ""
	case name == "logs/refs/stash" && len(now) < len(old):
		return "stash dropped"
	case name == "logs/refs/stash":
		return "stash added"
	case name == "HEAD" && old != "" && onBranch && len(branch) < 256 && !strings.Contains(branch, "\n"):
		return "switched to branch " + branch
	case within(name, "reftable"):
		return ""
	}
	for prefix, word := range map[string]string{
		"refs/heads/": "branch ", "refs/tags/": "tag ", "refs/remotes/": "remote branch ",
	} {
		if short, ok := strings.CutPrefix(name, prefix); ok {
			name = word + short
		}
	}
	switch {
	case old == "":
		return name + " created"
	case now == "":
		return name + " deleted"
	case isObjectID(old) && isObjectID(now):
		return fmt.Sprintf("%s moved from %.7s to %.7s", name, old, now)
	}
	return name + " changed"
}

func isObjectID(text string) bool {
	return len(text) >= 40 && strings.Trim(text, "0123456789abcdef") == ""
}
