//go:build !linux

package paths

func isResolved(string) bool { return false }
