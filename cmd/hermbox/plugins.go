package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/cmd/hermbox/internal/audit"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/textfile"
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

Examples:
  hermbox plugins enable acmebox
  sudo hermbox plugins enable acmebox --managed`,
				Flags:  consentFlags(),
				Before: takes("NAME"),
				Action: withRuntime(enablePlugin),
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

func managedFlag() cli.Flag {
	return &cli.BoolFlag{
		Name: "managed", Usage: "do it in the managed directory, for every user", DisableDefaultText: true,
		Action: func(*cli.Context, bool) error { return checkSudoHome() },
	}
}

// checkSudoHome comes before the profile is opened. Some sudos keep the caller's HOME, whose
// profile would be left with files that only root can read.
func checkSudoHome() error {
	home := cmp.Or(os.Getenv("HERMES_HOME"), os.Getenv("HOME"))
	if os.Geteuid() != 0 || os.Getenv("SUDO_UID") == "" || !textfile.WritableByUsers(home) {
		return nil
	}
	return abi.Errorf(abi.Invalid, "this would leave root's files in %s, which is not root's", home).
		WithHint("run it with `sudo -H`")
}

// managerFor returns the manager of the plugins that a command is to change: the profile's, or the managed ones.
func managerFor(c *cli.Context, rt *runtime.Runtime) (*plugins.Manager, error) {
	if c.IsSet("user-setting") && !c.Bool("managed") {
		return nil, usagef(c, "--user-setting goes with --managed")
	}
	manager, err := rt.Plugins()
	if err != nil || !c.Bool("managed") {
		return manager, err
	}
	return manager.Managed()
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
	return append(namingFlags(), managedFlag(),
		&cli.StringSliceFlag{
			Name: "user-setting", Usage: "with --managed, let users set the address or argument `SETTING`",
		},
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
		UserSettings: c.StringSlice("user-setting"),
		Ask: func(ctx context.Context, report *plugins.Report) (bool, error) {
			audit.Print(os.Stderr, report, false)
			if c.Bool("yes") || !interactive() {
				return c.Bool("yes"), nil
			}
			reply, err := prompt(ctx, fmt.Sprintf("\nGrant this to %s? [y/N] ", report.Name))
			return strings.EqualFold(reply, "y") || strings.EqualFold(reply, "yes"), err
		},
	}
}

func enablePlugin(c *cli.Context, rt *runtime.Runtime) error {
	manager, err := managerFor(c, rt)
	if err != nil {
		return err
	}
	if err := manager.Enable(c.Context, c.Args().First(), consentOf(c)); err != nil {
		return err
	}
	installed, err := manager.Find(c.Args().First())
	if err != nil {
		return err
	}
	cfg, err := rt.Config()
	if err != nil {
		return err
	}
	m := installed.Manifest
	say("enabled %s %s%s", m.Name, m.Version, forWhom(manager))
	for _, step := range m.Setup {
		say("set-up, as its author gives it: %s", step)
	}
	warnIfClosedToUsers(manager)
	managedConfig := filepath.Join(manager.ManagedDir(), "config.yaml")
	if err := installed.CheckAddress(cfg); err != nil {
		say("warning: %v, and users cannot set it; set it in %s", err, managedConfig)
	}
	pinned, selected := cfg.Pinned(config.KeyBackend), cfg.String(config.KeyBackend)
	switch {
	case pinned && selected == m.Name:
	case pinned:
		say("warning: terminal.backend is pinned to %s, so no command runs on it", selected)
	case installed.Managed:
		say("users can now choose it; to choose it for them, set terminal.backend to %s in %s", m.Name, managedConfig)
	default:
		say("to use it, run `hermbox config set terminal.backend %s`", m.Name)
	}
	return nil
}

// forWhom ends the report of a change to the managed plugins.
func forWhom(manager *plugins.Manager) string {
	if manager.ManagedDir() == "" {
		return ""
	}
	return " for every user, in " + manager.ManagedDir()
}

// warnIfClosedToUsers leaves the mode alone: the directory may be meant for one group.
func warnIfClosedToUsers(manager *plugins.Manager) {
	dir := manager.ManagedDir()
	if dir != "" && goruntime.GOOS != "windows" && !textfile.ReadableByAll(dir) {
		say("warning: other users cannot read %s; run `chmod a+rx` on it", dir)
	}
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
	rows := [][]string{{"NAME", "VERSION", "STATE", "SCOPE", "SHA-256", "SOURCE"}}
	for _, p := range all {
		scope := "profile"
		if p.Managed {
			scope = "managed"
		}
		rows = append(rows, []string{
			p.Name, cmp.Or(p.Version, "-"), p.State, scope, fmt.Sprintf("%.12s", cmp.Or(p.SHA256, "-")),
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
