package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

// keyboard is where answers are read. A resident process reads them through its caller.
var keyboard io.Reader = os.Stdin

// interactive reports whether a person can be asked. An agent that runs hermbox through
// pipes is not one, even if it has a terminal somewhere above it.
func interactive() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

func approveFlag(usage string) cli.Flag {
	return &cli.BoolFlag{Name: "approve", Usage: usage, DisableDefaultText: true}
}

func showCommand(question runtime.Question) {
	say("this command needs approval to run on %s:", question.Backend)
	fmt.Fprint(os.Stderr, quoteCommand(question.Command))
	say("%s", question.Reason)
}

// quoteCommand shows all of a command. The bar keeps a line of it from passing for one of hermbox's.
func quoteCommand(command string) string {
	var quoted strings.Builder
	for line := range strings.Lines(command) {
		line = strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")
		fmt.Fprintln(&quoted, "  │", plaintext.Exact(line))
	}
	return quoted.String()
}

// askBeforeRunning is [askApproval] for a command that reads the terminal itself once it runs.
func askBeforeRunning(ctx context.Context, question runtime.Question) (runtime.Answer, error) {
	if question.Host != "" {
		return runtime.Deny, runtime.ErrNobodyToAsk // the command has the terminal
	}
	return askApproval(ctx, question)
}

// askApproval is a [runtime.Asker] for a terminal.
func askApproval(ctx context.Context, question runtime.Question) (runtime.Answer, error) {
	action := "Run it"
	if question.Host != "" {
		action = "Allow it"
		say("the command wants to reach %s, which is not in terminal.network_allow", question.Host)
	} else {
		showCommand(question)
	}

	answers := map[string]runtime.Answer{
		"once":    runtime.Once,
		"yes":     runtime.Once,
		"session": runtime.ForSession,
		"deny":    runtime.Deny,
		"no":      runtime.Deny,
	}
	choices := "[o]nce, for this [s]ession, or [d]eny"
	if question.CanRemember {
		answers["always"], choices = runtime.Always, "[o]nce, for this [s]ession, [a]lways, or [d]eny"
	}
	for {
		reply, err := prompt(ctx, action+" "+choices+"? [d] ")
		if err != nil || reply == "" {
			return runtime.Deny, err
		}
		for word, answer := range answers {
			if strings.HasPrefix(word, strings.ToLower(reply)) {
				return answer, nil
			}
		}
	}
}

// prompt reads one line, and no byte more: the rest may be a command's input.
func prompt(ctx context.Context, question string) (string, error) {
	input := keyboard // the read may outlast the run
	return await(ctx, question, func() (string, error) {
		var line []byte
		for b := make([]byte, 1); ; line = append(line, b[0]) {
			if _, err := io.ReadFull(input, b); err != nil || b[0] == '\n' {
				return strings.TrimSpace(string(line)), err
			}
		}
	})
}

// promptSecret reads a line without showing it.
func promptSecret(ctx context.Context, question string) (string, error) {
	fd := int(os.Stdin.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, state) //nolint:errcheck // after an interrupt, ReadPassword never does
	return await(ctx, question, func() (string, error) {
		secret, err := term.ReadPassword(fd)
		fmt.Fprintln(os.Stderr)
		return string(secret), err
	})
}

// await gives up on a read when ctx is done. The read goes on until the program exits.
func await(ctx context.Context, question string, read func() (string, error)) (string, error) {
	type reply struct {
		text string
		err  error
	}
	fmt.Fprint(os.Stderr, question)
	replies := make(chan reply, 1)
	go func() {
		text, err := read()
		replies <- reply{text, err}
	}()
	select {
	case got := <-replies:
		return got.text, got.err
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
		return "", ctx.Err()
	}
}
