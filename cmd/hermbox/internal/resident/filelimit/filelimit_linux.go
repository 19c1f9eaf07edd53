package filelimit

import _ "unsafe" // for go:linkname

const openFiles = 7 // RLIMIT_NOFILE

// Soft is the soft limit.
var Soft = func() uint64 {
	var limit [2]uint64
	_ = prlimit(0, openFiles, nil, &limit) // it fails only for a bad argument
	return limit[0]
}()

// Go keeps this name for golang.org/x/sys, which links to it in the same way.
//
//go:linkname prlimit syscall.prlimit
func prlimit(pid, resource int, set, get *[2]uint64) error
