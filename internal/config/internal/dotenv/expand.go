package dotenv

import (
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/internal/textfile"
)

// Expand replaces ${NAME} and ${NAME:-default} in the entries' values, from
// earlier entries and then from outer. A name that neither has is empty, but
// with a nil outer the file must stand alone and such a name is an error.
func Expand(entries []Entry, outer map[string]string) error {
	earlier := make(map[string]string, len(entries))
	room := textfile.MaxSize // A=${A}${A} doubles with every line
	for i := range entries {
		e := &entries[i]
		if e.Fault != "" {
			continue
		}
		var out strings.Builder
		for rest := e.Value; rest != ""; {
			before, after, _ := strings.Cut(rest, "${")
			reference, after, closed := strings.Cut(after, "}")
			if !closed {
				out.WriteString(rest)
				break
			}
			name, fallback, hasFallback := strings.Cut(reference, ":-")
			value, found := earlier[name]
			if !found {
				value, found = outer[name]
			}
			switch {
			case strings.Contains(name, ":"):
				value = "${" + reference + "}"
			case !found && !hasFallback && outer == nil:
				return &textfile.LineError{
					Line:  e.Line,
					Cause: fmt.Sprintf("%q refers to a variable that this file does not set", e.Name),
				}
			case !found:
				value = fallback
			}
			if room -= len(value); room < 0 {
				return &textfile.LineError{Line: e.Line, Cause: "variables expand to more than the limit of 1 MiB"}
			}
			out.WriteString(before + value)
			rest = after
		}
		e.Value = out.String()
		earlier[e.Name] = e.Value
	}
	return nil
}
