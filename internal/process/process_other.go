//go:build !unix

package process

import (
	"os"
	"syscall"
)

// Supported reports whether commands can run on this machine. The rest of this file
// only lets hermbox compile where they cannot.
const Supported = false

// NewSession returns no attributes.
func NewSession() *syscall.SysProcAttr { return nil }

// KillGroup does nothing.
func KillGroup(int) {}

// Status returns the exit status.
func Status(status syscall.WaitStatus) int { return status.ExitStatus() }

// Unblock does nothing.
func Unblock(*os.File) {}

// Buffered returns zero.
func Buffered(*os.File) int { return 0 }

// HasWriter returns false.
func HasWriter(*os.File) bool { return false }

// Inode returns zero.
func Inode(*os.File) uint64 { return 0 }

// Block does nothing.
func Block(*os.File) error { return nil }
