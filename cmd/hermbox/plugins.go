package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

func pluginsCommand() *cli.Command {
	return &cli.Command{
		Name:   "plugins",
		Usage:  "install, audit, write and publish backend plugins",
		Action: needsCommand,
		Subcommands: []*cli.Command{
			pluginsInstallCommand(),
			{
				Name:      "enable",
				Usage:     "show what a plugin can do, and grant it that",
				ArgsUsage: "NAME",
				Description: `Without a terminal it needs --yes.

Example:
  hermbox plugins enable acmebox`,
				Flags:  consentFlags(),
				Before: takes("NAME"),
				Action: withPlugins(enablePlugin),
			},
			pluginsDisableCommand(),
			pluginsRemoveCommand(),
			pluginsUpdateCommand(),
			{
				Name:        "list",
				Usage:       "list the installed plugins",
				Description: "Example:\n  hermbox plugins list --json",
				Flags:       []cli.Flag{jsonFlag()},
				Before:      takes(),
				Action:      withPlugins(listPlugins),
			},
			pluginsAuditCommand(),
			pluginsNewCommand(),
			pluginsBuildCommand(),
			pluginsPackCommand(),
			pluginsTestCommand(),
			pluginsKeygenCommand(),
			pluginsSignCommand(),
			pluginsPushCommand(),
		},
	}
}

func withPlugins(action func(*cli.Context, *plugins.Manager) error) cli.ActionFunc {
	return withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
		manager, err := rt.Plugins()
		if err != nil {
			return err
		}
		return action(c, manager)
	})
}

// namingFlags give what a yes alone does not.
func namingFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{
			Name: "bind", Usage: "let it have the credential `VARIABLE` sent, although that is not its own",
		},
		&cli.StringSliceFlag{Name: "allow-program", Usage: "let it run the program `NAME` on this machine"},
	}
}

func consentFlags() []cli.Flag {
	return append(namingFlags(),
		&cli.BoolFlag{
			Name:               "yes",
			Aliases:            []string{"y"},
			Usage:              "grant what is shown without asking",
			DisableDefaultText: true,
		},
		&cli.BoolFlag{
			Name:               "keep-guards",
			Usage:              "have dangerous commands ask, even if it requests otherwise",
			DisableDefaultText: true,
		},
	)
}

func consentOf(c *cli.Context) plugins.Consent {
	return plugins.Consent{
		Bind: c.StringSlice("bind"), Programs: c.StringSlice("allow-program"), KeepGuards: c.Bool("keep-guards"),
		Ask: func(ctx context.Context, report *plugins.Report) (bool, error) {
			printReport(os.Stderr, report, false)
			if c.Bool("yes") || !interactive() {
				return c.Bool("yes"), nil
			}
			reply, err := prompt(ctx, fmt.Sprintf("\nGrant this to %s? [y/N] ", report.Name))
			return strings.EqualFold(reply, "y") || strings.EqualFold(reply, "yes"), err
		},
	}
}

func enablePlugin(c *cli.Context, manager *plugins.Manager) error {
	installed, err := manager.Find(c.Args().First())
	if err != nil {
		return err
	}
	m := installed.Manifest
	if err := manager.Enable(c.Context, m.Name, consentOf(c)); err != nil {
		return err
	}
	say("enabled %s %s", m.Name, m.Version)
	for _, step := range m.Setup {
		say("set-up, as its author gives it: %s", step)
	}
	say("to use it, run `hermbox config set terminal.backend %s`", m.Name)
	return nil
}

func listPlugins(c *cli.Context, manager *plugins.Manager) error {
	all := manager.List()
	if c.Bool("json") {
		return printJSON(all)
	}
	if len(all) == 0 {
		say("no plugin is installed; `hermbox backends` lists the built-in backends")
		return nil
	}
	rows := [][]string{{"NAME", "VERSION", "STATE", "SHA-256", "SOURCE"}}
	for _, p := range all {
		rows = append(rows, []string{
			p.Name, cmp.Or(p.Version, "-"), p.State, fmt.Sprintf("%.12s", cmp.Or(p.SHA256, "-")),
			cmp.Or(p.Source, p.Path),
		})
	}
	err := printTable(rows)
	for _, p := range all {
		if p.Problem != nil {
			showError(p.Problem)
		}
	}
	return err
}

// openPlugin reads an installed plugin by its name, or a file or folder by its path. A
// bare word is a name if such a plugin is installed.
func openPlugin(manager *plugins.Manager, nameOrPath string) (*plugins.File, error) {
	installed, err := manager.Find(nameOrPath)
	if err == nil {
		return installed.Open()
	}
	if _, statErr := os.Stat(nameOrPath); statErr != nil && !strings.ContainsAny(nameOrPath, `./\`) {
		return nil, err
	}
	return plugins.Read(nameOrPath)
}
