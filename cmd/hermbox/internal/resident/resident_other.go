//go:build !linux

package resident

// Serve returns false: only Linux shows enough of a process to tell its identity.
func Serve(Handler) bool { return false }
