package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/hermes"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

func hermesCommand() *cli.Command {
	return &cli.Command{
		Name:   "hermes",
		Usage:  "connect Hermes Agent",
		Action: needsCommand,
		Subcommands: []*cli.Command{{
			Name:  "install",
			Usage: "let Hermes Agent run commands on hermbox's backends",
			Description: `It writes a Python plugin to the profile and adds it to plugins.enabled. Run it again
after moving or upgrading hermbox.

Example:
  hermbox hermes install && hermbox config set terminal.backend jail`,
			Before: takes(),
			Action: withRuntime(installBridge),
		}},
	}
}

func installBridge(_ *cli.Context, rt *runtime.Runtime) error {
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("finding this program: %w", err)
	}
	dir, err := hermes.Install(rt, program)
	if err != nil {
		return err
	}
	say("installed and enabled the plugin; Hermes Agent finds hermbox's backends when it next starts")
	_, err = fmt.Println(plaintext.Line(dir))
	return err
}
