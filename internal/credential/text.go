package credential

import (
	"regexp"
	"strings"
	"sync"
)

// A literal is a value that the shell does not expand, so that masking one hides no command.
const literal = "[^\\s'\"`$;&|<>(){}\\\\]+"

// Compiling is put off, since most runs mask nothing by shape.
var (
	// NAME=value, --name=value, --name value, "name": "value" and Name: Bearer value.
	namedValue = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^['"]?(=|: *| +)['"]?(?i:(?:bearer|basic|token) +)?(` + literal + `)`)
	})
	vendorToken = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(
			`^(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|npm_|pypi-|AIza)[\w-]{20,}$`,
		)
	})
)

// MaskShapes replaces what looks like a credential in a command's text: the value of a
// variable, flag, header or field with a credential's name, a password in a URL, and a token
// with a well-known prefix. It guesses, so it is for records and never for a command's output.
func MaskShapes(text, mask string) string {
	for _, password := range URLPasswords(text) {
		if !strings.ContainsAny(password, "$`'\";&|<>(){} ") {
			text = strings.ReplaceAll(text, ":"+password+"@", ":"+mask+"@")
		}
	}
	isWord := func(r rune) bool {
		return r == '_' || r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	}
	var masked strings.Builder
	for text != "" {
		wordAt := len(text) - len(strings.TrimLeftFunc(text, func(r rune) bool { return !isWord(r) }))
		rest := strings.TrimLeftFunc(text[wordAt:], isWord)
		word := text[wordAt : len(text)-len(rest)]
		masked.WriteString(text[:wordAt])
		if len(word) > 20 && vendorToken().MatchString(word) && !ReadsAsWords(word) {
			word = mask
		}
		masked.WriteString(word)
		if start, end := secretAfter(word, rest); end > 0 {
			masked.WriteString(rest[:start] + mask)
			rest = rest[end:]
		}
		text = rest
	}
	return masked.String()
}

// secretAfter returns where in rest a name's value is, if that is a secret. Otherwise end is 0.
func secretAfter(name, rest string) (start, end int) {
	if !IsSecretField(strings.TrimLeft(name, "-")) {
		return 0, 0
	}
	match := namedValue().FindStringSubmatchIndex(rest)
	if match == nil {
		return 0, 0
	}
	isFlag, spaced := strings.HasPrefix(name, "--"), rest[match[2]] == ' '
	if value := rest[match[4]:match[5]]; spaced && (!isFlag || value[0] == '-') || IsOrdinary(name, value) {
		return 0, 0
	}
	return match[4], match[5]
}

// IsSecretField is [IsSecretName] with the names that keys, headers and flags give to secrets.
func IsSecretField(name string) bool {
	name = strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	if hashed, ok := strings.CutSuffix(name, "HASH"); ok {
		name = strings.TrimSuffix(hashed, "_")
	}
	return IsSecretName(name) || name == "COOKIE" || strings.HasSuffix(name, "AUTHORIZATION")
}
