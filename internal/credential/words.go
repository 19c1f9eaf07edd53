package credential

import (
	"slices"
	"strings"
	"unicode"
)

// ShortestPassphrase is the length from which words may be a real secret.
const ShortestPassphrase = 20

// IsOrdinary reports whether the value of a secret's name is better left unmasked: it reads as words, and is no
// passphrase.
func IsOrdinary(name, value string) bool { return ReadsAsWords(value) && !isPassphrase(name, value) }

// isPassphrase is true of words that are too many to turn up by chance, unless they name a file or a field, or ask
// to be replaced.
func isPassphrase(name, value string) bool {
	if len(value) < ShortestPassphrase || isPath(value) || strings.Trim(value, value[:1]) == "" {
		return false
	}
	namesFile := value[0] == '/' || strings.HasSuffix(value, ".json") ||
		strings.Contains(value, "/") && !hasWords(name, "pass", "password", "passphrase")
	// Most keys that read as words are those of a map or a table, as a SORT_KEY is.
	namesField := hasWords(name, "key") &&
		!hasWords(name, "secret", "api", "access", "private", "signing", "encryption", "master", "jwt")
	return !namesFile && !namesField && !hasWords(value, "your", "example", "placeholder", "changeme", "change me",
		"change this", "change in", "replace me", "replace this", "replace with", "goes here")
}

// hasWords reports whether text has one of some phrases, in any case and with any separators.
func hasWords(text string, phrases ...string) bool {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) })
	spaced := " " + strings.Join(words, " ") + " "
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(spaced, " "+phrase+" ") })
}

// ReadsAsWords reports whether a value is ordinary language, as "postgres", "change-me" and
// "created_at" are. Such a value turns up in other text, which masking it would damage.
// `go test -v ./internal/credential` counts how many random values it takes for words.
//
// It takes letters in the pairs that English has, and the separators of names and paths. A
// digit or a symbol makes a value a secret, unless it is a mere count such as 12345678.
func ReadsAsWords(value string) bool {
	const counting = "01234567890"
	if strings.Contains(counting, value) || strings.Trim(value, value[:1]) == "" || isPath(value) {
		return true
	}
	var previous rune
	humps := 0
	for _, r := range value {
		if !unicode.IsLetter(r) && !strings.ContainsRune(" -_./~:@<>", r) {
			return false
		}
		if unicode.IsLower(previous) && unicode.IsUpper(r) {
			humps++
		}
		previous = r
	}
	// myDatabasePassword changes case far less often than kVqxTmWz does.
	if humps > len(value)/6 {
		return false
	}

	isOther := func(r rune) bool { return r < 'a' || r > 'z' }
	score, pairs := 0, 0
	for word := range strings.FieldsFuncSeq(abbreviations.Replace(strings.ToLower(value)), isOther) {
		for i := 1; i < len(word); i++ {
			score += int(pairScores[word[i-1]-'a'][word[i]-'a']) - '4'
			pairs++
		}
	}
	// Few generated secrets are short and all in small letters, and many names of products are.
	if len(value) <= 12 && value == strings.ToLower(value) {
		return score >= -6
	}
	// A longer value is likelier to be a real secret, so it needs more evidence.
	return score >= (pairs-9)/3
}

// isPath does not take base64 that happens to start with a slash for a path.
func isPath(value string) bool {
	for _, start := range []string{"~/", "./", "../", "/home/", "/Users/", "/root/", "/etc/", "/run/", "/var/"} {
		if strings.HasPrefix(value, start) {
			return true
		}
	}
	return false
}

// IsPlaceholder reports whether a value only stands for a secret, as $DB_PASSWORD does.
func IsPlaceholder(value string) bool {
	if name, ok := strings.CutPrefix(value, "$"); ok &&
		strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == "" {
		return true
	}
	for _, form := range [][2]string{{"${", "}"}, {"$(", ")"}, {"{{", "}}"}, {"op://", ""}, {"%(", ")s"}} {
		if strings.HasPrefix(value, form[0]) && strings.HasSuffix(value, form[1]) {
			return true
		}
	}
	return false
}

// abbreviations are common in the names of services, and are nothing like English.
var abbreviations = strings.NewReplacer("sql", " ", "db", " ", "mq", " ", "jwt", " ")

// pairScores[a][b] says how much likelier b is to follow a in a word than in random letters:
// 4 plus the base-2 logarithm of that ratio, rounded, from 0 to 7. The pairs were counted in
// the SCOWL word list, as Debian's wamerican has it.
var pairScores = [26]string{
	"04541241403646040656332131", // a
	"64016000510610600542500020", // b
	"60305006505400600525400020", // c
	"52147131710422510450412030", // d
	"42463221200545230664132320", // e
	"50006500600500600534500030", // f
	"60006045600524500651500030", // g
	"61007100600322600434402040", // h
	"43545340001447530455130003", // i
	"70006000500000700000700000", // j
	"52017103601424420361302040", // k
	"61136110602621510043410050", // l
	"65106100600142650040400020", // m
	"51556271503103400156320010", // n
	"33442241302556440644544120", // o
	"60006005500500650644400020", // p
	"10000000100100000000700000", // q
	"62346131602333520454421030", // r
	"41406105503433441057402020", // s
	"50207105700311500554401030", // t
	"44444240401556240665000001", // u
	"60007000700000500000200010", // v
	"72036105602415610441000010", // w
	"50506004600100460006421330", // x
	"53445232501555450464303101", // y
	"60007002600410400000200035", // z
}
