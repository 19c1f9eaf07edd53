package config

import (
	"slices"
	"strings"
)

const (
	masked = "***"
	// minSecretLength keeps a credential such as "1" from masking every digit.
	minSecretLength = 8
)

// A masker copies values for display, without their secrets.
type masker struct {
	catalog *catalog
	secrets []string // the values of credential variables, longest first
}

func (c *Config) newMasker() masker {
	m := masker{catalog: c.catalog}
	for name, value := range c.trusted {
		if len(value) >= minSecretLength && c.catalog.isCredential(name) && c.catalog.byVariable[name] == nil {
			m.secrets = append(m.secrets, value)
		}
	}
	slices.SortFunc(m.secrets, func(a, b string) int { return len(b) - len(a) })
	return m
}

func (m masker) setting(s *setting, value any) any {
	// A known key is no secret, whatever its name: ssh_key is a path.
	isKey := s.key != nil && s.key.Name == s.name
	return m.value(value, !isKey && m.isSecretName(s.name[strings.LastIndexByte(s.name, '.')+1:]))
}

func (m masker) value(value any, secret bool) any {
	switch v := value.(type) {
	case nil, bool:
		return v
	case []string:
		items := make([]string, len(v))
		for i, item := range v {
			items[i] = m.text(item, secret || i > 0 && m.isSecretFlag(v[i-1]))
		}
		return items
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = m.value(item, secret || i > 0 && m.isSecretFlag(v[i-1]))
		}
		return items
	case map[string]string: // always empty: its entries are settings of their own
		return map[string]any{}
	case map[string]any:
		entries := make(map[string]any, len(v))
		for name, entry := range v {
			entries[name] = m.value(entry, secret || m.isSecretName(name))
		}
		return entries
	case string:
		return m.text(v, secret)
	}
	if secret {
		return masked
	}
	return value
}

func (m masker) text(text string, secret bool) string {
	if secret && text != "" {
		return masked
	}
	for _, known := range m.secrets {
		text = strings.ReplaceAll(text, known, masked)
	}
	return m.assignments(maskURLPassword(text))
}

// assignments masks from the value of the first NAME=value with a secret name
// onwards, as in an argument or a URL's query.
func (m masker) assignments(text string) string {
	start := 0
	for i, r := range text {
		if r == '=' && i+1 < len(text) && m.isSecretName(text[start:i]) {
			return text[:i+1] + masked
		}
		if strings.ContainsRune("=?&; ", r) {
			start = i + 1
		}
	}
	return text
}

// maskURLPassword does not use net/url, which rejects some passwords that people write.
func maskURLPassword(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	colon, at := strings.IndexByte(rest, ':'), strings.LastIndexByte(rest, '@')
	if colon < 0 || at < colon || strings.Contains(rest[:colon], "/") {
		return text
	}
	return scheme + "://" + rest[:colon+1] + masked + rest[at:]
}

func (m masker) isSecretFlag(argument any) bool {
	flag, _ := argument.(string)
	return strings.HasPrefix(flag, "--") && m.isSecretName(flag[2:])
}

// isSecretName widens the test for variables to the way keys, headers and flags are spelt.
func (m masker) isSecretName(name string) bool {
	upper := strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	endings := []string{"KEY", "KEYS", "TOKEN", "SECRET", "PASSWORD", "AUTHORIZATION", "COOKIE"}
	return m.catalog.isCredential(name) || m.catalog.isCredential(upper) ||
		slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(upper, ending) })
}
