package config

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
)

// checkVariables reports the entries that were meant to set a key and do not.
func (c *Config) checkVariables(from origin, entries []dotenv.Entry) {
	seen := map[string]bool{}
	for i := len(entries) - 1; i >= 0; i-- {
		e := entries[i]
		from.line, from.variable = e.Line, ""
		c.checkEmbeddedAssignment(from, e.Unquoted)
		if !seen[e.Name] && c.catalog.byVariable[e.Name] == nil {
			from.variable = e.Name
			c.checkName(from, e.Value)
		}
		seen[e.Name] = true
	}
}

// checkEmbeddedAssignment finds an assignment within another's value or a bad line, as in
// "export A=1 TERMINAL_ENV=jail", or after appending to a file with no last newline.
func (c *Config) checkEmbeddedAssignment(from origin, text string) {
	if !strings.Contains(text, "_") {
		return
	}
	for _, key := range c.catalog.applied {
		for _, name := range []string{key.variable, key.Fallback} {
			before, after, found := strings.Cut(text, name)
			if name == "" || !found || endsInAny(before, "_?&{$") || !startsWithAny(after, "= ") {
				continue
			}
			value, _, _ := strings.Cut(strings.TrimLeft(strings.ReplaceAll(after, "\n", " "), "= "), " ")
			c.reportMistake(mistake{
				origin: from, key: key, value: key.parseVariable(strings.Trim(value, `"';`)),
				cause: fmt.Sprintf("%s does not start its line, so it is not set; give it a line of its own", name),
			})
		}
	}
}

func endsInAny(text, chars string) bool     { return strings.TrimRight(text, chars) != text }
func startsWithAny(text, chars string) bool { return strings.TrimLeft(text, chars) != text }

func (c *Config) checkName(from origin, value string) {
	name := strings.ToUpper(from.variable)
	isOurs := strings.HasPrefix(name, terminalPrefix) || strings.HasPrefix(name, mediaPrefix)
	inFile := from.source != fromEnvironment // terminal emulators set such names too
	if !isOurs && !inFile {
		return
	}
	key := c.catalog.meantByVariable(name)
	if key == nil {
		if isOurs && inFile {
			c.note(Warn, "unknown variable", "%s: hermbox does not apply this variable; %s", from, removeUnlessNeeded)
		}
		return
	}
	m := mistake{origin: from, key: key, value: key.parseVariable(value)}
	m.cause = fmt.Sprintf("this variable is not applied; did you mean %s?", key.variable)
	switch {
	case key.Name == KeyBackend && !inFile && !c.catalog.isSandbox(m.value):
		m.key = nil // it may be another program's, so it only warns
	case value == "" && strings.HasSuffix(name, ":"): // YAML's syntax, whose value was not read
		m.value = &yamlfile.Node{Kind: yamlfile.Scalar, Text: "?"}
	}
	c.reportMistake(m)
}

// meantByVariable returns the key whose variable name misspells, if any.
func (c *catalog) meantByVariable(name string) *knownKey {
	// PowerShell writes $env:NAME, and a paste may bring invisible characters.
	name = strings.TrimFunc(strings.TrimPrefix(name, "$ENV:"), func(r rune) bool { return !unicode.IsLetter(r) })
	name = strings.NewReplacer(".", "_", "-", "_").Replace(name)
	if name == "TERMINAL_ENV_TYPE" || distance(name, "TERMINAL_BACKEND", maxTypoEdits) <= maxTypoEdits {
		return c.byName[KeyBackend]
	}
	var best *knownKey
	limit := maxTypoEdits
	for _, key := range c.all {
		if key.variable == "" {
			continue
		}
		if d := distance(name, key.variable, limit); d <= limit {
			best, limit = key, d-1
		}
	}
	return best
}
