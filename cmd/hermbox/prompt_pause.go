package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/hermbox/hermbox/runtime"
)

// pausedWhileAsking holds a command's output back while a question about a host is on the terminal,
// where the command could otherwise write another name over it.
func pausedWhileAsking(command runtime.Command) runtime.Command {
	var terminal sync.Mutex
	stdout, ask := &lockedWriter{&terminal, command.Stdout}, command.Ask
	if command.Stderr == command.Stdout {
		command.Stderr = stdout
	} else {
		command.Stderr = &lockedWriter{&terminal, command.Stderr}
	}
	command.Stdout = stdout
	command.Ask = func(ctx context.Context, question runtime.Question) (runtime.Answer, error) {
		terminal.Lock()
		defer terminal.Unlock()
		if question.Host != "" {
			// This ends an unfinished escape sequence, and undoes hidden text and other character sets.
			fmt.Fprint(os.Stderr, "\x18\x1b[0m\x1b(B\x0f\n\x1b[J")
		}
		return ask(ctx, question)
	}
	return command
}

type lockedWriter struct {
	mu *sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
