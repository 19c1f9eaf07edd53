package shell

import "strings"

// Variable reports whether the session has set or unset a variable. value is empty unless it is plain text.
func (s State) Variable(name string) (value string, exported, changed bool) {
	quoted := s.Variables[name]
	_, changed = s.Variables[name]
	exported = quoted != unset
	if declared, ok := s.Unexported[name]; ok && !exported {
		_, text, _ := strings.Cut(string(declared), " ")
		quoted, changed = Bytes(text), true
	}
	inner, ok := strings.CutPrefix(string(quoted), `"`)
	if !ok {
		return "", exported, changed
	}
	unescape := strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`")
	return unescape.Replace(strings.TrimSuffix(inner, `"`)), exported, changed
}
