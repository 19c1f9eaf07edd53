package hostfuncs

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/egress"
)

const (
	// minSecret is the length below which looking for a value elsewhere would damage other text.
	minSecret = 8
	// endLength is how much of a secret's end it is recognised by. With a fixed length, the time
	// does not depend on how many secrets a reply has.
	endLength = 16
)

// fieldNames are a manifest's secrets.
type fieldNames []string

func (n fieldNames) has(name string) bool {
	name = foldField(name)
	return slices.ContainsFunc(n, func(own string) bool { return foldField(own) == name })
}

// foldField makes one name of accessToken and access_token, which some services let a caller choose between.
func foldField(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
}

// inText matches text that has one of the fields in it, as an error that quotes a reply does.
func (n fieldNames) inText() *regexp.Regexp {
	var patterns []string
	for _, name := range n { // each is letters, digits, _ and -
		patterns = append(patterns, strings.Join(strings.Split(foldField(name), ""), "[_-]?"))
	}
	return regexp.MustCompile(`(?i)(^|[^a-z0-9_./-])(` + strings.Join(patterns, "|") + `)[\\"' ]*[:=>]`)
}

// redact returns the documents, one a line, without the named fields' values or any known one. They
// are encoded anew, so no oddity of the service's JSON can carry a secret past the host.
func redact(documents []any, names fieldNames, known []string) ([]byte, error) {
	r := redactor{names: names, inText: names.inText(), ends: map[int]map[string]bool{}}
	for _, value := range known {
		r.learn(value)
	}
	r.emptyFields(documents)
	r.replaceRepeats(documents)

	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	return body.Bytes(), nil
}

// A redactor changes the documents of one reply in place.
type redactor struct {
	names  fieldNames
	inText *regexp.Regexp
	ends   map[int]map[string]bool // of the secrets, by length
}

func (r redactor) learn(secret string) {
	if len(secret) < minSecret {
		return
	}
	end := secret[max(0, len(secret)-endLength):]
	if r.ends[len(end)] == nil {
		r.ends[len(end)] = map[string]bool{}
	}
	r.ends[len(end)][end] = true
}

// emptyFields leaves in each secret field something that decodes as its value would have.
func (r redactor) emptyFields(value any) {
	switch value := value.(type) {
	case []any:
		for _, inner := range value {
			r.emptyFields(inner)
		}
	case map[string]any:
		for name, inner := range value {
			switch text, isText := inner.(string); {
			case !r.names.has(name):
				r.emptyFields(inner)
			case !isText:
				value[name] = nil
			case text != "":
				r.learn(text)
				value[name] = egress.MaskText
			}
		}
	}
}

// replaceRepeats replaces the whole of any text that has a secret in it. A plugin can plant a guess in
// a field of a secret's name, and a mask of only the matching part would show whether it was right.
func (r redactor) replaceRepeats(value any) any {
	switch value := value.(type) {
	case []any:
		for i, inner := range value {
			value[i] = r.replaceRepeats(inner)
		}
	case map[string]any:
		for name, inner := range value {
			if r.holdsSecret(name) {
				delete(value, name)
			} else {
				value[name] = r.replaceRepeats(inner)
			}
		}
	case string:
		if r.holdsSecret(value) {
			return egress.MaskText
		}
	}
	return value
}

func (r redactor) holdsSecret(text string) bool {
	for length, ends := range r.ends {
		for i := length; i <= len(text); i++ {
			if ends[text[i-length:i]] {
				return true
			}
		}
	}
	return r.inText.MatchString(text)
}
