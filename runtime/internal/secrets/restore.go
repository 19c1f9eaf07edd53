package secrets

import (
	"fmt"
	"strings"
)

// Restore returns an edit of the masked text of original with the secrets put back. A line gets
// its secret back if it is as it was shown; a mask anywhere else is an error, since nothing
// tells which secret it stands for.
func (k *Set) Restore(original, edited string) (string, error) {
	if !k.Contains(original) {
		return edited, nil
	}
	const ambiguous = ""
	originals := map[string]string{}
	for _, line := range k.lines(original) {
		line = strings.TrimRight(line, "\r\n")
		shown := k.Mask(line)
		if other, seen := originals[shown]; seen && other != line {
			line = ambiguous
		}
		originals[shown] = line
	}

	var restored strings.Builder
	number := 0
	for line := range strings.Lines(edited) {
		number++
		if shown := strings.TrimRight(line, "\r\n"); strings.Contains(shown, Mask) {
			if originals[shown] == ambiguous {
				return "", fmt.Errorf("line %d has %s, and it is not clear which of the file's secrets belongs there",
					number, Mask)
			}
			line = originals[shown] + line[len(shown):]
		}
		restored.WriteString(line)
	}
	return restored.String(), nil
}

// lines splits text after each line end that is not inside a secret.
func (k *Set) lines(text string) (lines []string) {
	m := k.matcher()
	var ends []int
	for i, at := 0, int32(0); i < len(text); i++ {
		at = m.step(at, text[i])
		start := i + 1 - int(m.states[at].matched)
		for len(ends) > 0 && ends[len(ends)-1] > start {
			ends = ends[:len(ends)-1]
		}
		if text[i] == '\n' || i == len(text)-1 {
			ends = append(ends, i+1)
		}
	}
	start := 0
	for _, end := range ends {
		lines, start = append(lines, text[start:end]), end
	}
	return lines
}
