package secrets

import "io"

// maxGap is the most white space that is taken to lie within one value.
const maxGap = 4 << 10

// A WrappedMasker masks the values that have been broken by white space, as a program that wraps long
// lines by itself leaves them. It follows a [Masker], which takes those that are whole.
type WrappedMasker struct {
	matcher *matcher
	out     io.Writer
	at      int32
	// text has not been written. starts has the index in it of each byte of the matcher's prefix.
	text   []byte
	starts []int
	masked bool
}

// WrappedWriter returns a writer that holds back what could begin a secret, until Close.
func (k *Set) WrappedWriter(w io.Writer) *WrappedMasker {
	return &WrappedMasker{matcher: k.matcher(), out: w}
}

// Masked reports whether a secret has been found.
func (r *WrappedMasker) Masked() bool { return r.masked }

func (r *WrappedMasker) Write(p []byte) (int, error) {
	for _, b := range p {
		r.add(b)
	}
	ready := len(r.text)
	if len(r.starts) > 0 {
		ready = r.starts[0]
	}
	if ready == 0 {
		return len(p), nil
	}
	if _, err := r.out.Write(r.text[:ready]); err != nil {
		return 0, err
	}
	r.text = append(r.text[:0], r.text[ready:]...)
	for i := range r.starts {
		r.starts[i] -= ready
	}
	return len(p), nil
}

func (r *WrappedMasker) add(b byte) {
	r.text = append(r.text, b)
	if b == ' ' || b == '\n' || b == '\t' {
		if len(r.starts) > 0 && len(r.text)-r.starts[0]-len(r.starts) > maxGap {
			r.at, r.starts = 0, nil
		}
		return
	}
	r.at = r.matcher.step(r.at, b)
	state := &r.matcher.states[r.at]
	if r.at == 0 {
		r.starts = r.starts[:0]
		return
	}
	r.starts = append(r.starts, len(r.text)-1)
	r.starts = r.starts[len(r.starts)-len(state.prefix):]
	if state.matched > 0 {
		r.text = append(r.text[:r.starts[len(r.starts)-int(state.matched)]], Mask...)
		r.at, r.starts, r.masked = 0, nil, true
	}
}

// Close writes what is held back.
func (r *WrappedMasker) Close() error {
	r.at, r.starts = 0, nil
	_, err := r.Write(nil)
	return err
}
