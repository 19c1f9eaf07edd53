package secrets

import (
	"io"
	"strings"
)

// Mask stands in for a secret value, or for several that overlap.
const Mask = "[REDACTED]"

// Contains reports whether text holds a value that [Set.Mask] would mask.
func (k *Set) Contains(text string) bool {
	m := k.matcher()
	at, _ := scan(m, 0, text)
	return m.states[at].matched > 0
}

// Mask returns text with every known secret value of 8 bytes or more
// replaced by [Mask].
func (k *Set) Mask(text string) string {
	if !k.Contains(text) {
		return text
	}
	var out strings.Builder
	w := k.Writer(&out)
	_, _ = io.WriteString(w, text) // a Builder cannot fail
	w.Close()
	return out.String()
}

// FoundIn is [Set.Contains] for a stream.
func (k *Set) FoundIn(read func(io.Writer) error) (bool, error) {
	w := k.Writer(io.Discard)
	err := read(w)
	w.Close()
	return w.Masked(), err
}

// Writer returns a writer that passes to w what [Set.Mask] would make of
// the whole stream, however it is split. It holds back only trailing bytes
// that could begin a secret. Close writes those, and does not close w.
//
// The writer is not safe for concurrent use. Give each stream its own.
func (k *Set) Writer(w io.Writer) *Masker {
	return &Masker{matcher: k.matcher(), set: k, out: w}
}

// A span is a range of offsets in the stream.
type span struct{ start, end int64 }

// A Masker masks one stream. It needs no buffer for what it holds back: those bytes are
// the start of a secret, so the matcher's state has them.
type Masker struct {
	*matcher
	set     *Set
	out     io.Writer
	at      int32  // the matcher's state after the bytes read
	read    int64  // bytes read
	done    int64  // bytes written or masked
	pending []span // matches after done, in order and disjoint
	scratch []byte
	masked  bool
	err     error
}

// Masked reports whether a secret has been found.
func (r *Masker) Masked() bool { return r.masked }

func (r *Masker) Write(p []byte) (int, error) {
	if r.read == 0 {
		r.matcher = r.set.matcher() // see [Set.Following]
	}
	w := window{held: r.states[r.at].prefix, fresh: p, offset: r.read}
	for rest := p; len(rest) > 0; {
		var n int
		r.at, n = scan(r.matcher, r.at, rest)
		rest = rest[n:]
		r.read += int64(n)
		if length := r.states[r.at].matched; length > 0 {
			r.add(span{r.read - int64(length), r.read})
		}
	}
	// A whole value that nothing extends is no reason to wait.
	for r.at != 0 && r.states[r.at].child == 0 {
		r.at = r.states[r.at].fallback
	}
	r.release(w, r.read-int64(len(r.states[r.at].prefix)))
	if r.err != nil {
		return 0, r.err
	}
	return len(p), nil
}

// Close writes what is held back.
func (r *Masker) Close() error {
	r.release(window{held: r.states[r.at].prefix, offset: r.read}, r.read)
	r.at = 0
	return r.err
}

// add records a match, merged with those that it overlaps.
func (r *Masker) add(match span) {
	r.masked = true
	for n := len(r.pending); n > 0 && r.pending[n-1].end > match.start; n-- {
		match.start = min(match.start, r.pending[n-1].start)
		r.pending = r.pending[:n-1]
	}
	if match.start < r.done {
		r.done = match.end // it continues a mask that is already written
		return
	}
	r.pending = append(r.pending, match)
}

// release writes the stream up to limit, before which no later match can start.
func (r *Masker) release(w window, limit int64) {
	// Text between masks is gathered, so that many matches cost one write.
	r.scratch = r.scratch[:0]
	for len(r.pending) > 0 && r.pending[0].start <= limit {
		held, fresh := w.slice(r.done, r.pending[0].start)
		r.scratch = append(append(append(r.scratch, held...), fresh...), Mask...)
		r.done, r.pending = r.pending[0].end, r.pending[1:]
	}
	r.write(r.scratch)
	if r.done < limit {
		held, fresh := w.slice(r.done, limit)
		r.write(held)
		r.write(fresh)
		r.done = limit
	}
}

func (r *Masker) write(p []byte) {
	if r.err == nil && len(p) > 0 {
		_, r.err = r.out.Write(p)
	}
}

// A window is the part of the stream at hand: the bytes held back from earlier
// writes, then those of this write, which start at offset.
type window struct {
	held, fresh []byte
	offset      int64
}

func (w window) slice(from, to int64) (held, fresh []byte) {
	i, j, n := int(from-w.offset), int(to-w.offset), len(w.held)
	return w.held[n+min(i, 0) : n+min(j, 0)], w.fresh[max(i, 0):max(j, 0)]
}
