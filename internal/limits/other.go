//go:build !linux

package limits

// Resolved returns the limits as they are, since no jail runs here.
func (l Limits) Resolved() Limits { return l }

// Describe says that no jail runs here.
func Describe(Limits) string { return "a jail needs Linux" }
