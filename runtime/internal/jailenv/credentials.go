package jailenv

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/credential"
)

// Compiling is put off, since most runs use a stored result.
var (
	urlPattern = lazily(`[a-zA-Z][a-zA-Z0-9+.-]*://[^\s'"<>]*`)
	xmlComment = lazily(`(?s)<!--.*?-->`)
	// name=value, name: value, "name": "value" and <name>value.
	namedValue = lazily(`([\w.-]+)['"]?[ \t]*[=:>][ \t]*['"]?([^\s'"<]+)`)
	// What follows the name of a variable, a header or a flag, if it could be a generated secret.
	literalValue = lazily(`^['"]?(?: *= *|: *| +)['"]?(?i:(?:bearer|basic|token) +)?([\w+/=.~-]{12,})(?:['"\s;]|$)`)
)

func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// removed stands for a token in a URL's path. The URL is kept, since without it a package manager
// would look for a private package in the public registry.
const removed = "token-removed"

// withoutURLCredentials takes the user, the password and the query out of each URL in text, and
// what looks like a token out of its path.
func withoutURLCredentials(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	// One URL of a list must not be taken for the user of the next.
	for _, separator := range []string{",", "|"} {
		if at := strings.Index(text, separator+"http"); at >= 0 {
			return withoutURLCredentials(text[:at]) + separator + withoutURLCredentials(text[at+1:])
		}
	}
	return urlPattern().ReplaceAllStringFunc(text, func(url string) string {
		scheme, rest, _ := strings.Cut(url, "://")
		if scheme == "file" {
			return url
		}
		user, rest := cutUser(rest)
		if strings.Contains(scheme, "ssh") && !strings.Contains(user, ":") {
			rest = user + rest
		}
		rest, _, _ = strings.Cut(rest, "?")
		segments := strings.Split(rest, "/")
		for i := 1; i < len(segments); i++ {
			if segments[i-1] == "t" && segments[i] != "" || looksGenerated(segments[i]) { // conda's is /t/TOKEN
				segments[i] = removed
			}
		}
		return scheme + "://" + strings.Join(segments, "/")
	})
}

// cutUser splits a URL without its scheme after the @ that ends its user and password. People
// leave a password's @ and / unescaped, and a path may have an @ too, as in host/@scope.
func cutUser(address string) (user, rest string) {
	for at := strings.LastIndexByte(address, '@'); at >= 0; at = strings.LastIndexByte(address[:at], '@') {
		authority, _, hasPath := strings.Cut(address[:at], "/")
		start := strings.LastIndexByte(authority, '@') + 1
		_, port, _ := strings.Cut(authority[start:], ":")
		if !hasPath || strings.Trim(port, "0123456789") != "" || start > 0 && address[at-1] != '/' {
			return address[:at+1], address[at+1:]
		}
	}
	return "", address
}

func looksGenerated(word string) bool {
	const shortest = 16
	if len(word) < shortest {
		return false
	}
	return !strings.ContainsAny(word, "-_.%${") && !credential.ReadsAsWords(word) || hasVendorPrefix(word)
}

func hasVendorPrefix(word string) bool { return credential.MaskShapes(word, "") == "" }

func isSecretField(name string) bool {
	last := name[strings.LastIndexAny(name, ".:"+keySeparator)+1:]
	return credential.IsSecretField(last) || matches("*_auth *authident *privatekey", strings.ToLower(last))
}

// mentionsCredential reports whether a file of settings gives a credential any value.
func (s *survey) mentionsCredential(text string) bool {
	text = xmlComment().ReplaceAllString(text, "")
	if s.spellsSecret(text) || withoutURLCredentials(text) != text {
		return true
	}
	for line := range strings.Lines(text) {
		// A match ends at the next name, as in //host/:_authToken=value.
		for rest := line; ; {
			match := namedValue().FindStringSubmatchIndex(rest)
			if match == nil {
				break
			}
			name, value := rest[match[2]:match[3]], rest[match[4]:match[5]]
			if isSecretField(name) && !credential.IsPlaceholder(value) && !matches("${* $(*", value) {
				return true
			}
			rest = rest[match[4]:]
		}
	}
	return false
}

// spellsSecret reports whether text holds what can hardly be anything but a secret. It is for
// code, which may well speak of passwords.
func (s *survey) spellsSecret(text string) bool {
	if s.in.IsSecret != nil && s.in.IsSecret(text) || strings.Contains(text, "PRIVATE KEY-----\n") {
		return true
	}
	for _, password := range credential.URLPasswords(text) {
		if !strings.ContainsAny(password, "$`'\"{}%<(") && !credential.ReadsAsWords(password) {
			return true
		}
	}
	isOther := func(r rune) bool {
		return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	}
	for rest := text; rest != ""; {
		start := strings.TrimLeftFunc(rest, isOther)
		rest = strings.TrimLeftFunc(start, func(r rune) bool { return !isOther(r) })
		word := strings.TrimLeft(start[:len(start)-len(rest)], "-")
		if len(word) > 20 && hasVendorPrefix(word) || isSecretField(word) && startsWithSecret(rest) {
			return true
		}
	}
	return false
}

func startsWithSecret(afterName string) bool {
	match := literalValue().FindStringSubmatch(afterName)
	return match != nil && strings.ContainsAny(match[1], "0123456789") && !credential.ReadsAsWords(match[1])
}

// harmless returns a setting's value without the credentials in its URLs, and false if it would
// still hold a secret.
func (s *survey) harmless(value string) (string, bool) {
	value = withoutURLCredentials(value)
	return value, !s.spellsSecret(value)
}

// withoutProxyUser is for a proxy's address, which may leave out its scheme.
func withoutProxyUser(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return address[strings.LastIndexByte(address, '@')+1:]
}

// credentialInURL reports whether a URL in text has a password or a token. One that stands for a
// variable does not count.
func credentialInURL(text string) bool {
	return slices.ContainsFunc(credential.URLPasswords(text), func(password string) bool {
		return !strings.Contains(password, "$")
	})
}
