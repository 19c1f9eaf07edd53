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
