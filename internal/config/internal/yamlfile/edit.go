package yamlfile

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

var errNotEditable = errors.New(
	"an anchor, an alias or an unusual layout ties this key to others; edit the file by hand",
)

// Set returns text with the key at path set to value.
func Set(text string, path []string, value any) (string, error) {
	var node yaml.Node
	if err := node.Encode(value); err != nil {
		return "", err
	}
	return edit(text, path, func(*yaml.Node) (*yaml.Node, error) { return &node, nil })
}

// Unset returns text without the key at path.
func Unset(text string, path []string) (string, error) {
	return edit(text, path, func(*yaml.Node) (*yaml.Node, error) { return nil, nil })
}

// Append returns text with item in the list at path. Where text has no such
// list, it starts with the items of initial.
func Append(text string, path, initial []string, item string) (string, error) {
	before, err := leavesOf(text)
	if err != nil {
		return "", err
	}
	current := before[strings.Join(path, ".")+"."]
	return edit(text, path, func(list *yaml.Node) (*yaml.Node, error) {
		if current == nil {
			list = new(yaml.Node)
			if err := list.Encode(initial); err != nil {
				return nil, err
			}
		}
		switch {
		case list == nil: // merged in from an anchor
			return nil, errNotEditable
		case list.Kind != yaml.SequenceNode:
			return nil, faultAt(list, "not a list written out in place; edit the file by hand")
		case slices.ContainsFunc(list.Content, func(n *yaml.Node) bool { return n.Value == item }):
			return list, nil
		case len(list.Content) == 0:
			list.Style = 0 // one item a line reads better than a growing []
		}
		last := new(yaml.Node)
		list.Content = append(list.Content, last)
		return list, last.Encode(item)
	})
}

// A change maps a key's value to its new one. Nil stands for absence.
type change func(old *yaml.Node) (*yaml.Node, error)

// edit applies a change to the parsed tree, then rewrites only the lines of the
// entry that holds it: encoding the whole tree would drop blank lines and move
// comments. The result is parsed again and must differ in that key alone.
func edit(text string, path []string, apply change) (string, error) {
	before, err := leavesOf(text)
	if err != nil {
		return "", err
	}
	root, err := decode(text)
	if err != nil {
		return "", err
	}
	e := editor{apply: apply}
	for line := range strings.Lines(text) {
		e.lines = append(e.lines, strings.TrimSuffix(line, "\n")+"\n")
	}
	if isBlockMap(root) {
		err = e.editBlock(root, path)
	} else {
		err = e.editRoot(root, path)
	}
	if err != nil {
		return "", err
	}
	edited := strings.Join(e.lines, "")
	after, err := leavesOf(edited)
	switch {
	case err != nil || !before.becomes(after, path, e.result):
		return "", errNotEditable
	case reflect.DeepEqual(before, after):
		return text, nil
	}
	return edited, nil
}

type editor struct {
	lines  []string
	apply  change
	result *yaml.Node // what apply returned
}

func isBlockMap(n *yaml.Node) bool { return n.Kind == yaml.MappingNode && n.Style&yaml.FlowStyle == 0 }

// find returns the index of the key that path starts with, or -1, and the rest
// of the path. One key may spell several parts, with dots.
func find(mapping *yaml.Node, path []string) (int, []string) {
	for n := len(path); n > 0; n-- {
		name := strings.Join(path[:n], ".")
		for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
			if mapping.Content[i].Value == name {
				return i, path[n:]
			}
		}
	}
	return -1, path[1:]
}

// editRoot handles a file that is empty or one {...} map.
func (e *editor) editRoot(root *yaml.Node, path []string) error {
	start := len(e.lines)
	if root.Line > 0 {
		start = root.Line - 1
	}
	root, err := e.editTree(root, path)
	if err != nil || root.Kind != yaml.MappingNode {
		return err
	}
	root.HeadComment = ""
	return e.splice(start, e.end(start, -1), 0, root)
}

func (e *editor) editBlock(mapping *yaml.Node, path []string) error {
	i, rest := find(mapping, path)
	if i >= 0 && len(rest) > 0 && isBlockMap(mapping.Content[i+1]) {
		return e.editBlock(mapping.Content[i+1], rest)
	}
	indent := mapping.Content[0].Column - 1
	entry := &yaml.Node{Kind: yaml.MappingNode}
	var start, end int
	if i >= 0 {
		entry.Content = mapping.Content[i : i+2]
		entry.Content[0].HeadComment = "" // it stays where it is, above the entry
		start = entry.Content[0].Line - 1
		end = e.end(start, indent)
	} else {
		end = e.end(mapping.Content[len(mapping.Content)-2].Line-1, indent)
		start = end
	}
	dropTrailingComments(entry)
	entry, err := e.editTree(entry, path)
	if err != nil {
		return err
	}
	return e.splice(start, end, indent, entry)
}

// editTree applies the change at path below n, which may be nil, and returns
// what takes the place of n.
func (e *editor) editTree(n *yaml.Node, path []string) (_ *yaml.Node, err error) {
	if len(path) == 0 {
		e.result, err = e.apply(n)
		return e.result, err
	}
	mapping := n
	if n == nil || n.ShortTag() == "!!null" {
		mapping = &yaml.Node{Kind: yaml.MappingNode}
	} else if n.Kind != yaml.MappingNode {
		return nil, faultAt(n, "not a section written out in place; edit the file by hand")
	}
	i, rest := find(mapping, path)
	var old *yaml.Node
	if i >= 0 {
		old = mapping.Content[i+1]
	}
	value, err := e.editTree(old, rest)
	switch {
	case err != nil || value == nil && old == nil:
		return n, err
	case value == nil:
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	case old == nil:
		key := new(yaml.Node)
		mapping.Content = append(mapping.Content, key, value)
		err = key.Encode(path[0])
	default:
		moveLineComment(mapping.Content[i], old, value)
		mapping.Content[i+1] = value
	}
	return mapping, err
}

// moveLineComment keeps the comment on the key's line, where yaml.v3 prints
// the key's for a block and the value's for anything else.
func moveLineComment(key, old, value *yaml.Node) {
	comment := cmp.Or(key.LineComment, old.LineComment)
	key.LineComment, value.LineComment = "", comment
	if len(value.Content) > 0 && value.Style&yaml.FlowStyle == 0 {
		key.LineComment, value.LineComment = comment, ""
	}
}

// dropTrailingComments forgets the comments after n, whose lines are not rewritten.
func dropTrailingComments(n *yaml.Node) {
	n.FootComment = ""
	if count := len(n.Content); count > 0 {
		if n.Kind == yaml.MappingNode {
			n.Content[count-2].FootComment = ""
		}
		dropTrailingComments(n.Content[count-1])
	}
}

// end returns the index after the last line of the entry that starts at start.
func (e *editor) end(start, indent int) int {
	end := min(start+1, len(e.lines))
	for i := end; i < len(e.lines); i++ {
		content := strings.TrimSpace(e.lines[i])
		if content == "" || content[0] == '#' {
			continue
		}
		depth := len(e.lines[i]) - len(strings.TrimLeft(e.lines[i], " "))
		// A list's dashes and a closing bracket may stand level with their key.
		continues := content == "-" || strings.HasPrefix(content, "- ") || content[0] == ']' || content[0] == '}'
		if depth < indent || depth == indent && !continues {
			break
		}
		end = i + 1
	}
	return end
}

// splice replaces the lines from start up to end with the entries of mapping.
func (e *editor) splice(start, end, indent int, mapping *yaml.Node) error {
	var text strings.Builder
	if len(mapping.Content) > 0 {
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		if err := errors.Join(encoder.Encode(mapping), encoder.Close()); err != nil {
			return err
		}
	}
	var lines []string
	for line := range strings.Lines(text.String()) {
		if line != "\n" {
			line = strings.Repeat(" ", indent) + line
		}
		lines = append(lines, line)
	}
	e.lines = slices.Replace(e.lines, min(start, end), end, lines...)
	return nil
}
