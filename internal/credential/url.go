package credential

import (
	"cmp"
	"strings"
)

// URLPasswords returns the passwords of the URLs in value, as written there:
// user:password@host, or a password= parameter.
//
// It is more lenient than net/url, because connection strings list several
// hosts and leave passwords unescaped, and are secret all the same.
func URLPasswords(value string) (passwords []string) {
	if !strings.Contains(value, "://") {
		return nil
	}
	for field := range strings.FieldsSeq(value) {
		for _, rest := range strings.Split(field, "://")[1:] {
			if password := cmp.Or(userToken(rest), userPassword(rest), parameterPassword(rest)); password != "" {
				passwords = append(passwords, password)
			}
		}
	}
	return passwords
}

// PasswordsIn is [URLPasswords] for a variable. A proxy's address may leave out its scheme,
// and Go's MySQL driver has none.
func PasswordsIn(name, value string) []string {
	isAddress := strings.HasSuffix(strings.ToUpper(name), "_PROXY") || strings.Contains(value, "@tcp(") ||
		strings.Contains(value, "@unix(")
	if isAddress && !strings.Contains(value, "://") {
		value = "http://" + value
	}
	return URLPasswords(value)
}

// userToken returns a token that stands in the user's place, as git hosts take it.
func userToken(afterScheme string) string {
	const shortest = 20
	user, _, found := strings.Cut(afterScheme, "@")
	if !found || len(user) < shortest || strings.ContainsAny(user, ":/?#.%") || ReadsAsWords(user) {
		return ""
	}
	return user
}

func userPassword(afterScheme string) string {
	user, rest, _ := strings.Cut(afterScheme, ":")
	if strings.ContainsAny(user, "/?#[") {
		return ""
	}
	end := strings.IndexAny(rest, "/?#")
	if end < 0 {
		end = len(rest)
	}
	if at := strings.LastIndexByte(rest[:end], '@'); at >= 0 {
		return rest[:at]
	}
	// Either host:port/path, or a password with a delimiter in it.
	isPort := end > 0 && strings.Trim(rest[:end], "0123456789") == ""
	if at := strings.IndexByte(rest, '@'); at >= 0 && !isPort {
		return rest[:at]
	}
	return ""
}

func parameterPassword(afterScheme string) string {
	isSeparator := func(r rune) bool { return r == '?' || r == '&' || r == ';' }
	for parameter := range strings.FieldsFuncSeq(afterScheme, isSeparator) {
		if name, value, _ := strings.Cut(parameter, "="); strings.EqualFold(name, "password") {
			return value
		}
	}
	return ""
}
