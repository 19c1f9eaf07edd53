package secrets

// Spans returns the start and end in text of each value that [Set.Mask] would mask. They may overlap.
func (k *Set) Spans(text string) (spans [][2]int) {
	m := k.matcher()
	for at, end := int32(0), 0; end < len(text); {
		var n int
		at, n = scan(m, at, text[end:])
		end += n
		if length := int(m.states[at].matched); length > 0 {
			spans = append(spans, [2]int{end - length, end})
		}
	}
	return spans
}

// Longest returns the length of the longest value that is masked.
func (k *Set) Longest() (length int) {
	for _, s := range k.matcher().states {
		length = max(length, len(s.prefix))
	}
	return length
}
