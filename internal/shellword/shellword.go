// Package shellword quotes text for a POSIX shell.
package shellword

import "strings"

// Quote returns s as one word, whatever bytes it holds but zero.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// Join returns the command that runs argv. Words are quoted only where they need it,
// so that the command reads well in a prompt or a log.
func Join(argv []string) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"
	const keywords = " case coproc do done elif else esac fi for function if in select then time until while "
	words := make([]string, len(argv))
	for i, word := range argv {
		plain := strings.Trim(word, letters+"=:,@%+") == ""
		if i == 0 {
			plain = strings.Trim(word, letters) == "" && !strings.Contains(keywords, " "+word+" ")
		}
		if words[i] = word; !plain || word == "" {
			words[i] = Quote(word)
		}
	}
	return strings.Join(words, " ")
}
