// Package filelimit records the limit on open files that the program was started with.
//
// Package syscall raises the soft limit as it is initialised, and shows the old one only to child processes.
// This package imports nothing, so it is initialised earlier.
package filelimit
