package config

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
)

// The errors here complete a sentence that starts with the key's name. They
// never quote the value, which may have come from a secret variable.

func (t Type) zero() (any, error) {
	switch t {
	case String, URL:
		return "", nil
	case Int:
		return 0, nil
	case Float:
		return 0.0, nil
	case Bool:
		return false, nil
	case List:
		return []string{}, nil
	case Map:
		return map[string]string{}, nil
	case ListMap:
		return map[string][]string{}, nil
	case untyped:
		return nil, nil
	}
	return nil, fmt.Errorf("has the unknown type %q", t)
}

// parseText reads a value from a variable or the command line, where lists and
// maps are written as JSON or in YAML's brackets.
func (k *knownKey) parseText(text string, variables map[string]string) *yamlfile.Node {
	trimmed := strings.TrimSpace(text)
	switch {
	case k.Type == List && trimmed == "":
		return &yamlfile.Node{Kind: yamlfile.List}
	case (k.Type == List || k.Type == untyped) && strings.HasPrefix(trimmed, "["),
		k.Type.isMap() && strings.HasPrefix(trimmed, "{"):
		if n, err := yamlfile.Parse(trimmed, variables); err == nil {
			return n
		}
	}
	if n, err := yamlfile.Literal(text, variables); err == nil {
		return n
	}
	return &yamlfile.Node{Kind: yamlfile.Scalar, Text: text}
}

// parseVariable is parseText for the key's variable.
func (k *knownKey) parseVariable(text string) *yamlfile.Node {
	if k.Name != KeyMediaDirs || strings.HasPrefix(text, "[") {
		return k.parseText(text, nil)
	}
	list := &yamlfile.Node{Kind: yamlfile.List}
	for dir := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == filepath.ListSeparator }) {
		list.Children = append(list.Children, &yamlfile.Node{Kind: yamlfile.Scalar, Text: strings.TrimSpace(dir)})
	}
	return list
}

// unquote reads a list or map that a file holds as text, as Hermes's `config set` stores
// them. It returns any other node as it is.
func (k *knownKey) unquote(n *yamlfile.Node) *yamlfile.Node {
	text := strings.TrimSpace(n.Text)
	isCollection := k.Type.isCollection() || (k.Type == untyped && strings.HasPrefix(text, "["))
	if n.Kind != yamlfile.Scalar || text == "" || !isCollection {
		return n
	}
	return k.parseVariable(text)
}

// isUnset reports whether n leaves the choice to weaker layers.
func (k *knownKey) isUnset(n *yamlfile.Node) bool {
	if n.Kind != yamlfile.Scalar {
		return n.Kind == yamlfile.Null || k.Type == Map && n.Kind == yamlfile.Map && len(n.Children) == 0
	}
	text := strings.TrimSpace(n.Text)
	if k.Name == KeyCwd {
		return slices.Contains([]string{"", ".", "auto", "cwd"}, strings.ToLower(text))
	}
	mayBeEmpty := (k.Type == String || k.Type == URL) && k.Name != KeyBackend && len(k.Choices) == 0
	return text == "" && !mayBeEmpty
}

// convert returns n as the Go value of the key's type.
func (k *knownKey) convert(n *yamlfile.Node) (any, error) {
	text := strings.TrimSpace(n.Text)
	switch k.Type {
	case List:
		return k.toList(n)
	case Map:
		return toMap(n)
	case ListMap:
		return k.toListMap(n)
	case Int:
		return k.toInt(text)
	case Float:
		if f, ok := parseNumber(text); ok {
			return f, nil
		}
		return nil, errors.New("must be a number")
	case Bool:
		if b, ok := parseBool(text); ok {
			return b, nil
		}
		return nil, errors.New("must be true or false")
	case URL:
		u, err := url.Parse(text)
		if n.Kind == yamlfile.Scalar && (text == "" || err == nil && u.Scheme != "" && u.Host != "") {
			return text, nil
		}
		return nil, errors.New("must be a URL, such as https://host/path")
	case String:
		return k.toString(n)
	case untyped:
		return n.Value(), nil
	}
	return k.Type.zero()
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

func parseNumber(text string) (float64, bool) {
	f, err := strconv.ParseFloat(text, 64)
	return f, err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
}

func (k *knownKey) toInt(text string) (any, error) {
	f, ok := parseNumber(text)
	whole := ok && f == math.Trunc(f) && math.Abs(f) <= min(1<<53-1, math.MaxInt)
	if slices.Contains([]string{
		KeyTimeout, KeyApprovalTimeout, KeyMaxOutput, KeyCheckpointFileMB, KeyCheckpointsMB, KeyCheckpointDays,
	}, k.Name) {
		if !whole || f < 1 || f > math.MaxInt32 {
			return nil, fmt.Errorf("must be a whole number from 1 to %d", math.MaxInt32)
		}
	} else if !whole {
		return nil, errors.New("must be a whole number")
	}
	return int(f), nil
}

func (k *knownKey) toString(n *yamlfile.Node) (any, error) {
	word := strings.ToLower(strings.TrimSpace(n.Text))
	if k.Name == KeyApprovalMode {
		// Hermes's "smart" asks a model, and its YAML reads a bare off as false.
		switch word {
		case "smart":
			word = "manual"
		case "false", "no":
			word = "off"
		}
	}
	for _, choice := range k.Choices {
		if strings.EqualFold(choice, word) {
			return choice, nil
		}
	}
	switch {
	case len(k.Choices) > 0:
		return nil, fmt.Errorf("must be one of %s", strings.Join(k.Choices, ", "))
	case n.Kind != yamlfile.Scalar:
		return nil, errors.New("must be a single value, not a list or a map")
	case k.Name == KeyBackend:
		return word, nil
	}
	return n.Text, nil
}

func (k *knownKey) toList(n *yamlfile.Node) (any, error) {
	if n.Kind != yamlfile.List {
		return nil, errors.New(`must be a list, such as ["a", "b"]`)
	}
	items := make([]string, len(n.Children))
	for i, item := range n.Children {
		if item.Kind != yamlfile.Scalar {
			return nil, fmt.Errorf("must be a list of strings; put item %d in quotes or remove it", i+1)
		}
		items[i] = item.Text
		if k.CheckItem != nil {
			items[i] = strings.TrimSpace(yamlfile.PlainSpaces(item.Text))
			if err := k.CheckItem(items[i]); err != nil {
				return nil, itemError{fmt.Errorf("has a mistake in item %d: %w", i+1, err), item.Line}
			}
		}
		if k.Name != KeyDeny {
			continue
		}
		// A rule that was pasted from a web page would never match a command.
		items[i] = yamlfile.PlainSpaces(item.Text)
		if startsWithAny(items[i], "“”‘’„«") {
			return nil, fmt.Errorf("has curly quotes around item %d; use straight ones", i+1)
		}
	}
	return items, nil
}

// An itemError is about one line of a list or map.
type itemError struct {
	error
	line int
}

func (k *knownKey) toListMap(n *yamlfile.Node) (any, error) {
	const example = `such as {NAME: ["a", "b"]}`
	if n.Kind != yamlfile.Map {
		return nil, errors.New("must be a map of lists, " + example)
	}
	entries := make(map[string][]string, len(n.Children))
	for i, entry := range n.Children {
		if !isVariableName(entry.Key) || entry.Kind != yamlfile.List || len(entry.Children) == 0 {
			err := fmt.Errorf("has a mistake in entry %d: give a variable's name and a list, %s", i+1, example)
			return nil, itemError{err, entry.Line}
		}
		items, err := k.toList(entry)
		if err != nil {
			return nil, fmt.Errorf("under %s %w", entry.Key, err)
		}
		entries[entry.Key] = items.([]string)
	}
	return entries, nil
}

func toMap(n *yamlfile.Node) (any, error) {
	if n.Kind != yamlfile.Map {
		return nil, errors.New(`must be a map, such as {"NAME": "value"}`)
	}
	entries := make(map[string]string, len(n.Children))
	for _, entry := range n.Children {
		switch entry.Kind {
		case yamlfile.Scalar:
			entries[entry.Key] = entry.Text
		case yamlfile.List, yamlfile.Map:
			return nil, fmt.Errorf("must be a map of strings; put the value of %q in quotes", entry.Key)
		}
	}
	return entries, nil
}
