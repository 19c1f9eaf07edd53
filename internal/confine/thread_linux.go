package confine

import "runtime"

// A thread runs functions on one thread of the system, which runs nothing else and ends when
// the channel is closed. Namespaces, capabilities, Landlock and seccomp all belong to a thread,
// and pass to the processes that it starts.
//
// It is never the main thread, which this package's init holds.
type thread chan func()

func newThread() thread {
	t := make(thread)
	go func() {
		runtime.LockOSThread() // Go ends a thread whose goroutine returns while locked
		for f := range t {
			f()
		}
	}()
	return t
}

func (t thread) do(f func() error) error {
	done := make(chan error, 1)
	t <- func() { done <- f() }
	return <-done
}
