// Package yamlfile reads a YAML configuration into a bounded tree, and edits
// one key of it while leaving the other lines as they are.
package yamlfile

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/hermbox/hermbox/internal/textfile"
)

// The limits apply after aliases and variables are expanded.
const (
	maxDepth = 32
	maxNodes = 50_000
	maxText  = 2 * textfile.MaxSize
)

// Kind is the shape of a Node.
type Kind int

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// A Node is a value with its aliases and merge keys resolved.
type Node struct {
	Kind     Kind
	Key      string // within a Map
	Line     int
	Repeats  int     // the line of an earlier entry with this Key, which this one replaced
	Text     string  // a Scalar or Null as written, so that 007 can stay a string
	Children []*Node // of a List or Map
	tag      string
}

// Value returns the node as plain Go data that encoding/json accepts.
func (n *Node) Value() any {
	switch n.Kind {
	case Null:
		return nil
	case List:
		list := make([]any, len(n.Children))
		for i, child := range n.Children {
			list[i] = child.Value()
		}
		return list
	case Map:
		entries := make(map[string]any, len(n.Children))
		for _, child := range n.Children {
			entries[child.Key] = child.Value()
		}
		return entries
	}
	var value any
	typed := n.tag == "!!bool" || n.tag == "!!int" || n.tag == "!!float"
	if !typed || (&yaml.Node{Kind: yaml.ScalarNode, Tag: n.tag, Value: n.Text}).Decode(&value) != nil {
		return n.Text
	}
	if f, ok := value.(float64); ok && (math.IsNaN(f) || math.IsInf(f, 0)) {
		return n.Text
	}
	return value
}

// Parse reads one YAML document. In its values, ${NAME} and ${env:NAME} are
// replaced from variables, and stay as they are when it lacks the name.
func Parse(text string, variables map[string]string) (*Node, error) {
	root, err := decode(text)
	if err != nil {
		return nil, err
	}
	b := builder{variables: variables}
	return b.build(root, 0)
}

// Literal returns text as a Scalar, expanded as in Parse but not read as YAML.
func Literal(text string, variables map[string]string) (*Node, error) {
	b := builder{variables: variables}
	return b.build(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: 1}, 0)
}

type builder struct {
	variables    map[string]string
	nodes, bytes int
	nameLength   int // of the keys above; every value is later stored under its full name
}

func faultAt(n *yaml.Node, format string, args ...any) error {
	return &textfile.LineError{Line: n.Line, Cause: fmt.Sprintf(format, args...)}
}

func (b *builder) build(from *yaml.Node, depth int) (*Node, error) {
	n := &Node{Line: from.Line}
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	n.tag = from.ShortTag()
	b.nodes++
	switch {
	case depth > maxDepth:
		return nil, faultAt(from, "nested deeper than the limit of %d levels", maxDepth)
	case b.nodes > maxNodes:
		return nil, faultAt(from, "more than the limit of %d values, counting aliases", maxNodes)
	case !strings.HasPrefix(n.tag, "!!"):
		return nil, faultAt(from, `a value that starts with "!" needs quotes`)
	case from.Kind == yaml.MappingNode:
		n.Kind = Map
		return n, b.fillMap(n, from, depth)
	case from.Kind == yaml.SequenceNode:
		n.Kind = List
		for _, item := range from.Content {
			child, err := b.build(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
		}
	case n.tag == "!!null":
		n.Text = from.Value
	default:
		n.Kind, n.Text = Scalar, b.expand(from.Value)
	}
	if b.bytes > maxText {
		return nil, faultAt(from, "keys, aliases and variables expand to more than the limit of 2 MiB")
	}
	return n, nil
}

func (b *builder) fillMap(n *Node, from *yaml.Node, depth int) error {
	index := make(map[string]int, len(from.Content)/2)
	var merged []*Node
	for pair := range slices.Chunk(from.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return faultAt(key, "a key must be plain text")
		}
		b.nameLength += len(key.Value)
		b.bytes += b.nameLength
		child, err := b.build(pair[1], depth+1)
		b.nameLength -= len(key.Value)
		if err != nil {
			return err
		}
		child.Key, child.Line = key.Value, key.Line
		switch i, repeated := index[key.Value]; {
		case key.Tag == "!!merge" && child.Kind == List:
			merged = append(merged, child.Children...)
		case key.Tag == "!!merge":
			merged = append(merged, child)
		case repeated:
			child.Repeats, n.Children[i] = n.Children[i].Line, child
		default:
			index[key.Value] = len(n.Children)
			n.Children = append(n.Children, child)
		}
	}
	for _, source := range merged {
		if source.Kind != Map {
			return &textfile.LineError{Line: source.Line, Cause: `"<<" can only merge maps`}
		}
		for _, child := range source.Children {
			if _, taken := index[child.Key]; !taken {
				index[child.Key] = len(n.Children)
				n.Children = append(n.Children, child)
			}
		}
	}
	return nil
}

// expand stops early once the text limit is passed, which build then reports.
func (b *builder) expand(text string) string {
	b.bytes += len(text)
	var out strings.Builder
	for b.bytes <= maxText {
		before, after, _ := strings.Cut(text, "${")
		name, after, closed := strings.Cut(after, "}")
		if !closed {
			break
		}
		value, found := b.variables[strings.TrimPrefix(name, "env:")]
		if !found {
			value = "${" + name + "}"
		}
		b.bytes += len(value)
		out.WriteString(before + value)
		text = after
	}
	return out.String() + text
}
