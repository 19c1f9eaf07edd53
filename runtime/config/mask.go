package config

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/credential"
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
		if len(value) >= minSecretLength && m.isSecretVariable(name) && c.catalog.byVariable[name] == nil {
			m.secrets = append(m.secrets, value)
		}
	}
	slices.SortFunc(m.secrets, func(a, b string) int { return len(b) - len(a) })
	return m
}

func (m masker) setting(s *setting, value any) any {
	// A known key is no secret, whatever its name: ssh_key is a path.
	isKey := s.key != nil && s.key.Name == s.name
	return m.value(value, !isKey && slices.ContainsFunc(strings.Split(s.name, "."), m.isSecretName))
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
	if password, ok := credential.URLPassword(text); ok {
		text = strings.ReplaceAll(text, ":"+password+"@", ":"+masked+"@")
	}
	return m.assignments(text)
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

func (m masker) isSecretFlag(argument any) bool {
	flag, _ := argument.(string)
	return strings.HasPrefix(flag, "--") && m.isSecretName(flag[2:])
}

func (m masker) isSecretVariable(name string) bool {
	return credential.IsSecretName(name) || slices.Contains(m.catalog.credentials, name)
}

// isSecretName adds the names that keys, headers and flags give to secrets.
func (m masker) isSecretName(name string) bool {
	upper := strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	return m.isSecretVariable(name) || credential.IsSecretName(upper) ||
		upper == "KEY" || upper == "COOKIE" || strings.HasSuffix(upper, "AUTHORIZATION")
}
