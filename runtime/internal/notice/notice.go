// Package notice collects what one call has to tell its caller.
package notice

import (
	"fmt"
	"slices"
)

// A List holds notices in order, each once. The zero value is empty, and a nil List discards
// what it is given. It is not safe for concurrent use.
type List struct{ texts []string }

// Add adds notices.
func (l *List) Add(texts ...string) {
	if l == nil {
		return
	}
	for _, text := range texts {
		if !slices.Contains(l.texts, text) {
			l.texts = append(l.texts, text)
		}
	}
}

// Addf adds one formatted notice.
func (l *List) Addf(format string, args ...any) { l.Add(fmt.Sprintf(format, args...)) }

// All returns the notices. They may hold secrets and control characters.
func (l *List) All() []string { return l.texts }
