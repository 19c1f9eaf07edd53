package yamlfile

import (
	"maps"
	"reflect"
	"strings"

	"gopkg.in/yaml.v3"
)

// leaves is what a document says, whatever its layout: its scalars and lists by
// their dotted names, each of which also ends in a dot.
type leaves map[string]any

func leavesOf(text string) (leaves, error) {
	root, err := Parse(text, nil)
	if err != nil {
		return nil, err
	}
	l := leaves{}
	l.add("", root)
	return l, nil
}

// StringAt returns the value at path, if text parses and that value is a string.
func StringAt(text string, path []string) (value string, ok bool) {
	all, _ := leavesOf(text)
	value, ok = all[strings.Join(path, ".")+"."].(string)
	return value, ok
}

func (l leaves) add(name string, n *Node) {
	switch n.Kind {
	case Map:
		for _, child := range n.Children {
			l.add(name+child.Key+".", child)
		}
	case Scalar, List:
		l[name] = n.Value()
	}
}

// becomes reports whether after is l with value, or for nil with nothing, at path.
func (l leaves) becomes(after leaves, path []string, value *yaml.Node) bool {
	name := strings.Join(path, ".") + "."
	want := maps.Clone(l)
	maps.DeleteFunc(want, func(leaf string, _ any) bool { return strings.HasPrefix(leaf, name) })
	if value != nil {
		n, err := new(builder).build(value, 0)
		if err != nil {
			return false
		}
		want.add(name, n)
	}
	return reflect.DeepEqual(want, after)
}
