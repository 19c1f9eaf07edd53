package approval

import (
	"slices"
	"strconv"
	"strings"
)

const exactPrefix = "exact:"

// AllowlistEntry returns the entry of [Policy.Allowlist] that admits command
// and nothing else, to keep for an answer of "session" or "always".
//
// A plain command is its own entry. Any other is "exact:" and a quoted string
// with no dollar sign, so that neither globbing nor the ${VAR} expansion of
// config.yaml can alter it.
func AllowlistEntry(command string) string {
	quoted := strconv.Quote(command)
	plain := quoted == `"`+command+`"` && !strings.ContainsAny(command, globCharacters+"$") &&
		command == strings.TrimSpace(command) && !strings.HasPrefix(command, exactPrefix)
	if plain {
		return command
	}
	return exactPrefix + strings.ReplaceAll(quoted, "$", `\x24`)
}

func (p Policy) listsExactly(command string) bool {
	return slices.ContainsFunc(p.Allowlist, func(entry string) bool {
		if quoted, ok := strings.CutPrefix(entry, exactPrefix); ok {
			text, err := strconv.Unquote(quoted)
			return err == nil && text == command
		}
		return entry == command
	})
}

// listsByGlob takes the text of a lone simple command, or "" for any other:
// "make *" must not admit "make x; rm -rf y".
func (p Policy) listsByGlob(sole string) bool {
	return sole != "" && slices.ContainsFunc(p.Allowlist, func(entry string) bool {
		return isGlob(entry) && !strings.HasPrefix(entry, exactPrefix) && MatchGlob(entry, sole)
	})
}
