package mcpserver

import (
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
)

// Bounds on what maskedLines remembers.
const (
	maxMaskedLines = 1000
	maxMaskedLine  = 4 << 10
)

// maskedLines are the latest lines that the model was shown with a secret masked. A model that
// sends one back, in a heredoc or in a copy of the file, would save the mask in the secret's place.
type maskedLines struct {
	mu    sync.Mutex
	lines []string
}

func (m *maskedLines) remember(shown string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for line := range strings.Lines(shown) {
		if strings.Contains(line, runtime.Mask) && len(line) <= maxMaskedLine {
			m.lines = append(m.lines, strings.TrimSpace(line))
		}
	}
	m.lines = slices.Delete(m.lines, 0, max(0, len(m.lines)-maxMaskedLines))
}

// check refuses text that repeats one of the lines. The mask in any other place is ordinary text.
func (m *maskedLines) check(text string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for line := range strings.Lines(text) {
		if !strings.Contains(line, runtime.Mask) {
			continue
		}
		for _, shown := range m.lines {
			if strings.TrimSpace(line) == shown || shown != runtime.Mask && strings.Contains(line, shown) {
				return abi.Errorf(abi.Denied, "%.100q was shown with a secret masked, and using it would lose the secret", shown).
					WithHint("change the file in place with a command such as sed, or copy it with cp")
			}
		}
	}
	return nil
}
