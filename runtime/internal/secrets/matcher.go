package secrets

const (
	// minLength is the length in bytes of the shortest value that is masked.
	// Shorter ones turn up in ordinary text.
	minLength = 8

	// Any minLength bytes hold a whole gram that starts at a multiple of
	// stride, so only those grams need to be looked at.
	gramLength = 4
	stride     = minLength - gramLength + 1
	filterBits = 14
)

// A matcher finds every occurrence of a set of values in linear time. It is an
// Aho-Corasick automaton behind a filter that skips most ordinary text.
type matcher struct {
	states []state               // a trie; 0 is the root
	first  [256]int32            // the root's children, by byte
	filter [1 << filterBits]bool // hashes of the grams in each value's first minLength bytes
}

type state struct {
	prefix         []byte // the start of a value, which leads here
	label          byte   // the last byte of prefix
	child, sibling int32
	fallback       int32 // the state of the longest proper suffix of prefix
	matched        int32 // the length of the longest value that ends here
}

func newMatcher(values []string) *matcher {
	size := 1
	for _, value := range values {
		size += len(value)
	}
	m := &matcher{states: make([]state, 1, size)}
	for _, value := range values {
		if len(value) >= minLength {
			m.insert([]byte(value))
		}
	}
	// Breadth first, because a fallback is always shorter than its state.
	for queue := append(make([]int32, 0, size), 0); len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for id := m.states[parent].child; id != 0; id = m.states[id].sibling {
			if s := &m.states[id]; parent != 0 {
				s.fallback = m.step(m.states[parent].fallback, s.label)
				s.matched = max(s.matched, m.states[s.fallback].matched)
			}
			queue = append(queue, id)
		}
	}
	return m
}

func (m *matcher) insert(value []byte) {
	for i := range stride {
		m.filter[hashGram(value, i)] = true
	}
	var at int32
	for i, b := range value {
		next := m.child(at, b)
		if next == 0 {
			next = int32(len(m.states))
			m.states = append(m.states, state{prefix: value[:i+1], label: b, sibling: m.states[at].child})
			m.states[at].child = next
			if at == 0 {
				m.first[b] = next
			}
		}
		at = next
	}
	m.states[at].matched = int32(len(value))
}

func (m *matcher) child(parent int32, b byte) int32 {
	id := m.states[parent].child
	for id != 0 && m.states[id].label != b {
		id = m.states[id].sibling
	}
	return id
}

func (m *matcher) step(at int32, b byte) int32 {
	for ; at != 0; at = m.states[at].fallback {
		if next := m.child(at, b); next != 0 {
			return next
		}
	}
	return m.first[b]
}

type text interface{ string | []byte }

func hashGram[T text](t T, i int) uint32 {
	t = t[i : i+gramLength]
	gram := uint32(t[0]) | uint32(t[1])<<8 | uint32(t[2])<<16 | uint32(t[3])<<24
	return gram * 2654435761 >> (32 - filterBits) // Knuth's multiplicative hash
}

// scan reads t from a state until a value ends or t does. It returns the new
// state and the number of bytes read.
func scan[T text](m *matcher, at int32, t T) (int32, int) {
	sampled := -1
	for i := 0; i < len(t); i++ {
		if at == 0 && i > sampled {
			sampled = i + stride - 1
			for sampled+gramLength <= len(t) && !m.filter[hashGram(t, sampled)] {
				sampled += stride
			}
			i = sampled - (stride - 1)
		}
		if at = m.step(at, t[i]); m.states[at].matched > 0 {
			return at, i + 1
		}
	}
	return at, len(t)
}
