package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
)

// A usageError is a mistake in the command line.
type usageError struct{ error }

func (u usageError) Unwrap() error { return u.error }

func usagef(c *cli.Context, format string, args ...any) error {
	return usageError{abi.Errorf(abi.Invalid, format, args...).WithHint("see `%s --help`", c.Command.HelpName)}
}

func onUsageError(c *cli.Context, err error, _ bool) error { return usagef(c, "%w", err) }

// needsCommand is the action of a command that only holds others.
func needsCommand(c *cli.Context) error {
	if !c.Args().Present() {
		c.App.Writer = c.App.ErrWriter
		_ = cli.ShowSubcommandHelp(c) // there is nowhere to report a failure to
		return exitError(2)
	}
	return usagef(c, "there is no command %q", c.Args().First())
}

// takes checks that a command was given as many arguments as it has names for.
func takes(names ...string) cli.BeforeFunc {
	return func(c *cli.Context) error {
		switch {
		case c.NArg() < len(names):
			return usagef(c, "%s is missing", names[c.NArg()])
		case c.NArg() > len(names):
			return usagef(c, "%q is one argument too many", c.Args().Get(len(names)))
		}
		return nil
	}
}

// flagsFirst moves flags ahead of arguments, which is where the parser looks for them.
// Whatever follows -- stays an argument, and so does whatever follows the program that run is given.
func flagsFirst(app *cli.App, args []string) []string {
	ordered, arguments := slices.Clone(args[:1]), []string(nil)
	flags, commands, takesProgram := app.Flags, app.Commands, false
	for rest := args[1:]; len(rest) > 0; rest = rest[1:] {
		word := rest[0]
		if word == "--" {
			arguments = append(arguments, rest[1:]...)
			break
		}
		at := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(word) })
		switch {
		case looksLikeFlag(word):
			ordered = append(ordered, word)
			if !takesValue(flags, strings.TrimLeft(word, "-")) {
				continue
			}
			if len(rest) == 1 {
				return ordered // for the parser to refuse
			}
			rest = rest[1:]
			ordered = append(ordered, rest[0])
		case at >= 0 && len(arguments) == 0:
			ordered = append(ordered, word)
			takesProgram = commands[at].ArgsUsage == programUsage
			flags, commands = commands[at].Flags, commands[at].Subcommands
		case takesProgram:
			return slices.Concat(ordered, []string{"--"}, rest)
		default:
			arguments = append(arguments, word)
		}
	}
	if len(arguments) == 0 {
		return ordered
	}
	return slices.Concat(ordered, []string{"--"}, arguments)
}

func looksLikeFlag(word string) bool {
	var number float64
	_, notNumber := fmt.Sscan(word, &number)
	return len(word) > 1 && word[0] == '-' && notNumber != nil
}

func takesValue(flags []cli.Flag, name string) bool {
	return slices.ContainsFunc(flags, func(flag cli.Flag) bool {
		return slices.Contains(flag.Names(), name) && flag.(cli.DocGenerationFlag).TakesValue()
	})
}
