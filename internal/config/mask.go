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
	// found, if set, is told each secret that is masked for its name or its place in a URL.
	found func(secret string)
}

func (c *Config) newMasker() masker {
	m := masker{catalog: c.catalog}
	for name, value := range c.trusted {
		if len(value) < minSecretLength || !m.isSecretVariable(name) || c.catalog.byVariable[name] != nil {
			continue
		}
		if c.variables[name].FromFile || !credential.ReadsAsWords(value) {
			m.secrets = append(m.secrets, value)
		}
	}
	slices.SortFunc(m.secrets, func(a, b string) int { return len(b) - len(a) })
	return m
}

func (m masker) setting(s *setting, value any) any {
	// A known key is no secret, whatever its name: ssh_key is a path.
	isKey := s.key != nil && s.key.Name == s.name
	if isKey && s.key.Type == ListMap && s.problem() != nil {
		return masked // a token may have been put in place of its hosts
	}
	namesSecret := func(name string) bool { return m.holdsSecret(name, value) }
	return m.value(value, !isKey && slices.ContainsFunc(strings.Split(s.name, "."), namesSecret))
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
	case map[string][]string: // its keys name secrets, and its lists are none
		entries := make(map[string]any, len(v))
		for name, items := range v {
			entries[name] = m.value(items, false)
		}
		return entries
	case map[string]any:
		entries := make(map[string]any, len(v))
		for name, entry := range v {
			entries[name] = m.value(entry, secret || m.holdsSecret(name, entry))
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
		m.report(text)
		return masked
	}
	for _, known := range m.secrets {
		text = strings.ReplaceAll(text, known, masked)
	}
	for _, password := range credential.URLPasswords(text) {
		m.report(password)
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
			value, _, _ := strings.Cut(text[i+1:], "&")
			m.report(value)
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

func (m masker) isSecretName(name string) bool {
	return m.isSecretVariable(name) || credential.IsSecretField(name) || strings.EqualFold(name, "key")
}

// holdsSecret is isSecretName, except that a key may be one on the keyboard.
func (m masker) holdsSecret(name string, value any) bool {
	text, _ := value.(string)
	return m.isSecretName(name) && (!strings.HasSuffix(strings.ToLower(name), "key") || !isKeystroke(text))
}

func isKeystroke(text string) bool {
	first, _, _ := strings.Cut(strings.ToLower(text), "+")
	return slices.Contains(strings.Fields("ctrl control alt option shift cmd meta super space enter tab escape"), first)
}

func (m masker) report(secret string) {
	if m.found != nil {
		m.found(secret)
	}
}
