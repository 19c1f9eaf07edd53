// Package kernel moves bytes between a Go plugin and its host, through the
// memory of Extism's kernel. It is empty outside GOOS=wasip1.
//
// Most plugins want package guest, which is built on it. This one imports
// nothing, for a plugin that only passes messages on and would rather load in
// half the time than link a JSON codec.
package kernel
