package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"sort"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/hermbox/hermbox/internal/textfile"
)

const replacement = string(utf8.RuneError)

// decode returns the root of the only document in text.
func decode(text string) (*yaml.Node, error) {
	valid := strings.ToValidUTF8(text, replacement) // yaml.v3 rejects a stray byte even in a comment
	roots, err := documents(valid)
	switch {
	case err != nil:
		return nil, locate(valid, err)
	case len(roots) == 0:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, nil
	case len(roots) > 1:
		return nil, faultAt(roots[1], `a second document; remove the "---" above it`)
	case valid != text:
		if n := findReplacement(roots[0]); n != nil {
			return nil, &textfile.LineError{Line: firstStrayLine(text, n.Line), Cause: textfile.StrayByte}
		}
	}
	return roots[0], nil
}

// findReplacement returns the first key or value that holds the replacement character, or nil.
func findReplacement(n *yaml.Node) *yaml.Node {
	if strings.Contains(n.Value, replacement) {
		return n
	}
	for _, child := range n.Content {
		if found := findReplacement(child); found != nil {
			return found
		}
	}
	return nil
}

// firstStrayLine returns the first line, from start on, that is not UTF-8. A value can span lines.
func firstStrayLine(text string, start int) int {
	for i, line := range strings.Split(text, "\n") {
		if i+1 >= start && !utf8.ValidString(line) {
			return i + 1
		}
	}
	return start
}

// documents returns the roots of the documents that are not empty.
func documents(text string) (roots []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
}

// locate finds the line of a syntax error. yaml.v3 names the start of the
// enclosing block, or the line before it, or none; the line at fault is the
// first from there at which a shortened text fails in the same way.
func locate(text string, err error) error {
	reported, cause := splitError(err)
	lines := strings.SplitAfter(strings.TrimSuffix(text, "\n"), "\n")
	first := min(max(reported, 1), len(lines))
	line := first + sort.Search(len(lines)-first, func(i int) bool {
		_, shortErr := documents(strings.Join(lines[:first+i], ""))
		return shortErr != nil && strings.HasSuffix(shortErr.Error(), cause)
	})
	switch {
	case strings.HasPrefix(cause, "unknown anchor"): // the message would quote the value
		cause = `an alias with no anchor; a value that starts with "*" needs quotes`
	case strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t"):
		cause = "indented with a tab, where YAML needs spaces"
	}
	return &textfile.LineError{Line: line, Cause: cause}
}

func splitError(err error) (line int, cause string) {
	cause = strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(cause, "line %d:", &line); err == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	return line, cause
}
