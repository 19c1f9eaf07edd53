// Package errs marks errors for [errors.Is].
package errs

// Mark returns an error with err's text that matches both err and sentinel. Mark(nil, ...) is nil.
func Mark(err, sentinel error) error {
	if err == nil {
		return nil
	}
	return marked{err, sentinel}
}

type marked struct{ err, sentinel error }

func (m marked) Error() string   { return m.err.Error() }
func (m marked) Unwrap() []error { return []error{m.err, m.sentinel} }
