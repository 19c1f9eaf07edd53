package confine

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
)

// This program is one of the jail's processes if its command line starts with such a name.
const (
	supervisorName = "hermbox-supervisor" // socket, network, Landlock version to pretend
	keeperName     = "hermbox-jail"
	probeName      = "hermbox-probe"
)

// inherited is the descriptor of the socket that each of them is started with.
const inherited = 3

func init() {
	var run func() error
	switch args := os.Args; {
	case len(args) == 4 && args[0] == supervisorName:
		pretend, _ := strconv.Atoi(args[3])
		run = func() error { return supervise(args[1], args[2] == "true", kernel(pretend)) }
	case len(args) == 1 && args[0] == keeperName:
		run = keep
	case len(args) == 1 && args[0] == probeName:
		run = answerProbe
	default:
		return
	}
	// This goroutine is tied to the main thread, and so is slow to wake.
	done := make(chan error)
	go func() { done <- run() }()
	if err := <-done; err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit would wait for the race detector
}
