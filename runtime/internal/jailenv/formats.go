package jailenv

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"gopkg.in/yaml.v3"
)

// A setting is one key of a file and its value. A key may be set several times.
type setting struct {
	// key holds the names of the enclosing sections and its own, joined by keySeparator.
	key   string
	value any
}

const keySeparator = "\x00"

// dotted returns a key as its tool's manual writes it.
func (s setting) dotted() string { return strings.ReplaceAll(s.key, keySeparator, ".") }

// A format is a syntax of files of settings. Its name is stored.
type format string

const (
	plainFormat format = "plain" // the whole text is one setting
	gitFormat   format = "git"
	npmFormat   format = "npm"   // name=value, with comments at the ends of lines
	pipFormat   format = "pip"   // sections, and values that go on in indented lines
	pairsFormat format = "pairs" // name=value
	yarnFormat  format = "yarn"  // name value
	tomlFormat  format = "toml"
	yamlFormat  format = "yaml"
)

// errSyntax stands for a parser's own error, which may quote a secret.
var errSyntax = errors.New("its syntax is not valid")

func (f format) parse(text string) ([]setting, error) {
	var tree map[string]any
	var err error
	switch f {
	case gitFormat:
		return parseGit(text)
	case npmFormat, pipFormat, pairsFormat, yarnFormat:
		return f.parseLines(text), nil
	case tomlFormat:
		err = toml.Unmarshal([]byte(text), &tree)
	case yamlFormat:
		err = yaml.Unmarshal([]byte(text), &tree)
	default:
		if text == "" {
			return nil, nil
		}
		return []setting{{value: text}}, nil
	}
	if err != nil {
		return nil, errSyntax
	}
	return flatten("", tree), nil
}

func (f format) print(settings []setting) (string, error) {
	if len(settings) == 0 {
		return "", nil
	}
	var data []byte
	var err error
	switch f {
	case gitFormat:
		return printGit(settings), nil
	case npmFormat, pipFormat, pairsFormat, yarnFormat:
		return f.printLines(settings), nil
	case tomlFormat:
		data, err = toml.Marshal(nest(settings))
	case yamlFormat:
		data, err = yaml.Marshal(nest(settings))
	default:
		text, _ := settings[0].value.(string)
		return text, nil
	}
	return string(data), err
}

// parseLines keeps values as they are written, quotes included.
func (f format) parseLines(text string) (settings []setting) {
	separators := "="
	switch f {
	case pipFormat:
		separators = "=:"
	case yarnFormat:
		separators = " \t"
	}
	section, continues := "", false
	for raw := range strings.Lines(text) {
		line := strings.TrimSpace(raw)
		switch at := strings.IndexAny(line, separators); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case continues && raw[0] != line[0]:
			last := &settings[len(settings)-1]
			last.value = last.value.(string) + "\n    " + line
		case line[0] == '[' && strings.HasSuffix(line, "]"):
			section, continues = line[1:len(line)-1]+keySeparator, false
		case at > 0:
			name, value := strings.TrimSpace(line[:at]), strings.TrimSpace(line[at+1:])
			if end := strings.IndexAny(value, ";#"); f == npmFormat && end >= 0 && value[0] != '"' {
				value = strings.TrimSpace(value[:end])
			}
			settings = append(settings, setting{section + strings.Trim(name, `"`), value})
			continues = f == pipFormat
		}
	}
	return settings
}

func (f format) printLines(settings []setting) string {
	sections := map[string]string{}
	for _, s := range settings {
		section, name, found := strings.Cut(s.key, keySeparator)
		if !found {
			section, name = "", s.key
		}
		value, _ := s.value.(string)
		if f == yarnFormat {
			sections[section] += `"` + name + `" ` + value + "\n"
		} else {
			sections[section] += name + "=" + value + "\n"
		}
	}
	var text strings.Builder
	for _, section := range slices.Sorted(maps.Keys(sections)) {
		if section != "" {
			text.WriteString("[" + section + "]\n")
		}
		text.WriteString(sections[section])
	}
	return text.String()
}

func flatten(prefix string, tree map[string]any) (settings []setting) {
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		if inner, ok := tree[name].(map[string]any); ok {
			settings = append(settings, flatten(prefix+name+keySeparator, inner)...)
		} else {
			settings = append(settings, setting{prefix + name, tree[name]})
		}
	}
	return settings
}

func nest(settings []setting) map[string]any {
	tree := map[string]any{}
	for _, s := range settings {
		names, parent := strings.Split(s.key, keySeparator), tree
		for _, name := range names[:len(names)-1] {
			inner, ok := parent[name].(map[string]any)
			if !ok {
				inner = map[string]any{}
				parent[name] = inner
			}
			parent = inner
		}
		parent[names[len(names)-1]] = s.value
	}
	return tree
}
