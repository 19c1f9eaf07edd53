//go:build !linux

package secrets

// HideProcess does nothing here: only Linux has non-dumpable processes.
func HideProcess() error { return nil }
