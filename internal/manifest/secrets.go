package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/route"
)

const (
	maxSecrets = 16
	maxHeaders = 16
)

// KeepingOrigin returns the origin that has keep_from, if one does. It has a credential.
func KeepingOrigin(m abi.Manifest) (abi.Origin, bool) {
	for _, origin := range m.Capabilities.HTTP {
		if len(origin.KeepFrom) > 0 {
			return origin, true
		}
	}
	return abi.Origin{}, false
}

// KeptFields returns the fields that a manifest's headers name, in order.
func KeptFields(m abi.Manifest) []string {
	var fields []string
	for _, origin := range slices.Concat(m.Capabilities.HTTP, m.Capabilities.WebSocket) {
		for _, value := range origin.Headers {
			if _, field := SplitHeader(value); field != "" {
				fields = append(fields, field)
			}
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// SplitHeader returns the fixed text of a header's value, and the field that follows it, if any.
func SplitHeader(value string) (text, field string) {
	text, rest, _ := strings.Cut(value, "{")
	if field, ok := strings.CutSuffix(rest, "}"); ok && field != "" {
		return text, field
	}
	return value, ""
}

func checkSecrets(m abi.Manifest, capability string, origin abi.Origin) error {
	if capability != "http" && len(origin.Secrets)+len(origin.KeepFrom) > 0 {
		return errors.New("only an http origin can have secrets or keep_from")
	}
	if len(origin.Secrets) > maxSecrets {
		return fmt.Errorf("secrets names more than %d fields", maxSecrets)
	}
	for _, name := range origin.Secrets {
		if !isFieldName(name) {
			return fmt.Errorf("secrets: %.80q is not a field's name; give the name alone, and it is found at any depth",
				name)
		}
	}
	if len(origin.KeepFrom) == 0 {
		return nil
	}
	keeping := slices.DeleteFunc(slices.Clone(m.Capabilities.HTTP), func(o abi.Origin) bool {
		return len(o.KeepFrom) == 0
	})
	switch {
	case len(keeping) > 1:
		return errors.New("only one origin can have keep_from")
	case len(origin.Secrets) == 0:
		return errors.New("keep_from needs secrets, or else the plugin could read what is kept")
	case origin.Credential == nil:
		return errors.New("keep_from needs a credential, with which the host encrypts what it keeps")
	}
	for _, text := range origin.KeepFrom {
		if !slices.Contains(origin.Allow, text) {
			return fmt.Errorf("keep_from: %.80q is not among the routes in allow", text)
		}
	}
	return nil
}

func checkHeaders(m abi.Manifest, origin abi.Origin) error {
	if len(origin.Headers) > maxHeaders {
		return fmt.Errorf("headers has more than %d entries", maxHeaders)
	}
	var taken []string
	if origin.Credential != nil {
		taken = append(taken, origin.Credential.Header)
	}
	for _, name := range slices.Sorted(maps.Keys(origin.Headers)) {
		if slices.ContainsFunc(taken, func(other string) bool { return route.SameHeader(name, other) }) {
			return fmt.Errorf("headers: %.80q is set twice", name)
		}
		if err := checkHeader(m, name, origin.Headers[name]); err != nil {
			return fmt.Errorf("headers: %.80q %w", name, err)
		}
		taken = append(taken, name)
	}
	return nil
}

func checkHeader(m abi.Manifest, name, value string) error {
	text, field := SplitHeader(value)
	_, keeps := KeepingOrigin(m)
	switch {
	case !route.IsHeaderName(name):
		return errors.New("is not a header's name")
	case route.IsTransportHeader(name):
		return errors.New("is the host's")
	case value == "" || strings.ContainsAny(text, "{}") || field != "" && !isFieldPath(field):
		return errors.New(`must be text, which may end in one placeholder such as "{token}" or "{box.token}"`)
	case field == "" && route.IsIdentityHeader(name):
		return errors.New("says who is asking, so it must come from a credential or a kept field")
	case field != "" && !keeps:
		return fmt.Errorf("names the field %.80s, and no origin has keep_from", field)
	}
	return checkText("has a value that", value)
}

func isFieldName(name string) bool {
	return strings.Trim(name, "_-") != "" && len(name) <= 100 && strings.Trim(name, alphanumerics+"_-") == ""
}

func isFieldPath(path string) bool {
	return !slices.ContainsFunc(strings.Split(path, "."), func(name string) bool { return !isFieldName(name) })
}
