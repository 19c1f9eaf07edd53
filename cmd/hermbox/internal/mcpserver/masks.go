package mcpserver

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
)

// Bounds on what shownMasks remembers.
const maxLabels, maxLabel = 1000, 100

// shownMasks remembers the masks that the model was last shown, each by its label: the word before
// it, such as "password". A model that sends one back, in a heredoc or in a copy of the file, would
// save the mask in the secret's place.
type shownMasks struct {
	mu     sync.Mutex
	labels []string
}

// labelsIn returns the label of each mask in text. It is empty for one that starts its line.
func labelsIn(text string) (labels []string) {
	isWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }
	pieces := strings.Split(text, runtime.Mask)
	for _, before := range pieces[:len(pieces)-1] {
		before = before[strings.LastIndexByte(before, '\n')+1:]
		before = strings.TrimRightFunc(before, func(r rune) bool { return !isWord(r) })
		label := before[len(strings.TrimRightFunc(before, isWord)):]
		labels = append(labels, strings.ToLower(label[:min(len(label), maxLabel)]))
	}
	return labels
}

func (m *shownMasks) remember(shown string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.labels = append(m.labels, labelsIn(shown)...)
	m.labels = slices.Delete(m.labels, 0, max(0, len(m.labels)-maxLabels))
}

// check refuses text with a mask that has a remembered label, or with any mask once one has been
// shown with no label. Elsewhere the mask is ordinary text.
func (m *shownMasks) check(text string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, label := range labelsIn(text) {
		if slices.Contains(m.labels, label) || slices.Contains(m.labels, "") {
			return abi.Errorf(abi.Denied, "%s was shown in place of a secret, and saving it would lose the secret",
				runtime.Mask).
				WithHint("change the rest of the file in place with a command such as sed, or copy it with cp")
		}
	}
	return nil
}

// checkCommand is check, but for a plain search, which saves nothing.
func (m *shownMasks) checkCommand(text string) error {
	program, _, _ := strings.Cut(text, " ")
	if (program == "grep" || program == "rg") && !strings.ContainsAny(text, ">|;&\n`$") {
		return nil
	}
	return m.check(text)
}
