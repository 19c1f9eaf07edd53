package jailenv

import (
	"fmt"
	"strings"
)

// Git's syntax is read here, since asking git would run a program from the user's PATH outside
// the jail. A test compares the two.

// parseGit gives sections and names in lower case, and nil for a name that has no value.
func parseGit(text string) (settings []setting, _ error) {
	section := ""
	for rest := text; ; {
		rest = strings.TrimLeft(rest, " \t\r\n")
		start, ok := rest, true
		switch {
		case rest == "":
			return settings, nil
		case rest[0] == '#' || rest[0] == ';':
			_, rest, _ = strings.Cut(rest, "\n")
		case rest[0] == '[':
			section, rest, ok = cutGitSection(rest[1:])
		default:
			var s setting
			s, rest, ok = cutGitSetting(rest)
			s.key = section + keySeparator + s.key
			settings = append(settings, s)
		}
		if !ok {
			return nil, fmt.Errorf("line %d is not valid", 1+strings.Count(text[:len(text)-len(start)], "\n"))
		}
	}
}

const gitNameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

func cutGitName(text, letters string) (name, rest string) {
	rest = strings.TrimLeft(text, letters)
	return strings.ToLower(text[:len(text)-len(rest)]), strings.TrimLeft(rest, " \t")
}

func cutGitSection(text string) (section, rest string, ok bool) {
	section, rest = cutGitName(text, gitNameLetters+".")
	section = strings.Replace(section, ".", keySeparator, 1)
	if strings.HasPrefix(rest, `"`) {
		var sub []byte
		for rest = rest[1:]; rest != "" && rest[0] != '"' && rest[0] != '\n'; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			sub = append(sub, rest[0])
		}
		section, rest = section+keySeparator+string(sub), strings.TrimPrefix(rest, `"`)
	}
	rest, ok = strings.CutPrefix(rest, "]")
	return section, rest, ok && section != ""
}

var gitEscapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`}

func cutGitSetting(text string) (s setting, rest string, ok bool) {
	s.key, rest = cutGitName(text, gitNameLetters)
	if s.key == "" || rest == "" || rest[0] != '=' {
		return s, rest, s.key != "" && (rest == "" || rest[0] == '\n')
	}
	var value, spaces []byte
	quoted := false
	for rest = rest[1:]; rest != "" && rest[0] != '\n'; rest = rest[1:] {
		c := rest[0]
		if !quoted && (c == '#' || c == ';') {
			break
		}
		if !quoted && (c == ' ' || c == '\t') {
			if len(value) > 0 {
				spaces = append(spaces, ' ')
			}
			continue
		}
		value, spaces = append(value, spaces...), nil
		switch {
		case c == '"':
			quoted = !quoted
		case c != '\\':
			value = append(value, c)
		case len(rest) > 1:
			rest = rest[1:]
			escaped, known := gitEscapes[rest[0]]
			if !known {
				return s, rest, false
			}
			value = append(value, escaped...)
		}
	}
	s.value = string(value)
	return s, rest, !quoted
}

func printGit(settings []setting) string {
	var text strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	current := ""
	for _, s := range settings {
		at := strings.LastIndex(s.key, keySeparator)
		if section := s.key[:at]; section != current {
			current = section
			if name, sub, found := strings.Cut(section, keySeparator); found {
				section = name + ` "` + quote.Replace(sub) + `"`
			}
			text.WriteString("[" + section + "]\n")
		}
		text.WriteString("\t" + s.key[at+1:])
		if value, ok := s.value.(string); ok {
			text.WriteString(` = "` + quote.Replace(value) + `"`)
		}
		text.WriteString("\n")
	}
	return text.String()
}
