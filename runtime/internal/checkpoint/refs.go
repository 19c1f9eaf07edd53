package checkpoint

import (
	"maps"
	"slices"
	"strings"
)

// Git moves references between files of their own and packed-refs whenever it collects garbage. So where it has
// done that since a change, an undo compares references and not files.

const packedRefs = "packed-refs"

func (e edit) isPackedRefs() bool { return e.repo > 0 && e.path[e.repo:] == "/"+packedRefs }

func parsePackedRefs(text string) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(text) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(name, "refs/") {
			refs[name] = id
		}
	}
	return refs
}

func (p *plan) textOrNothing(e entry) string {
	data, _ := p.objects.read(p.ctx, e)
	return strings.TrimSpace(string(data))
}

// packedSince returns the references of an edit's repository that are packed now, if a later change packed some.
func (p *plan) packedSince(e edit) map[string]string {
	repo := e.path[:e.repo]
	if packed, later := p.repacked[repo]; later && packed == nil {
		p.repacked[repo] = parsePackedRefs(string(p.tree.read(join(repo, packedRefs), p.limits.FileSize)))
	}
	return p.repacked[repo]
}

// reversePacked plans for a reference that has no file of its own now, but is packed. It reports whether it is.
func (p *plan) reversePacked(e, step edit) (bool, error) {
	name := e.path[e.repo+1:]
	now, packed := p.packedSince(e)[name]
	if !packed || step.old.typ != absent {
		return false, nil
	}
	left := p.textOrNothing(e.new)
	if e.new.typ == absent {
		left = parsePackedRefs(p.textOrNothing(p.target[join(e.path[:e.repo], packedRefs)].new))[name]
	}
	switch {
	case now != left:
		p.conflict(e.path, "was changed since")
	case step.new.typ == absent:
		p.conflict(e.path, "was packed by git since")
	default:
		return true, p.add(step, false)
	}
	return true, nil
}

// reversePackedRefs plans to put back the lines that an edit changed, in a packed-refs that has changed again.
func (p *plan) reversePackedRefs(e, step edit) error {
	var versions [3]map[string]string
	for i, version := range []entry{e.old, e.new, step.old} {
		data, err := p.objects.read(p.ctx, version)
		if err != nil {
			return err
		}
		versions[i] = parsePackedRefs(string(data))
	}
	old, left, now := versions[0], versions[1], versions[2]
	restored := maps.Clone(now)
	for _, name := range slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(left))) {
		switch {
		case old[name] == left[name] || old[name] == now[name]:
		case now[name] != left[name]:
			p.conflict(join(e.path[:e.repo], name), "was changed since")
		case old[name] == "":
			delete(restored, name)
		default:
			restored[name] = old[name]
		}
	}
	if maps.Equal(restored, now) {
		return nil
	}
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(restored)) {
		text = append(text, restored[name]+" "+name+"\n"...)
	}
	var err error
	step.new, step.new.stamp = step.old, stamp{size: int64(len(text))}
	if step.new.content, err = p.objects.putBytes(text); err != nil {
		return err
	}
	return p.add(step, false)
}
