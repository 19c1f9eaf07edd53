package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

func pluginsDisableCommand() *cli.Command {
	return &cli.Command{
		Name:      "disable",
		Usage:     "end a plugin's grant",
		ArgsUsage: "NAME",
		Description: `Its idle persistent sandboxes are stopped first, and are there again when it is enabled.
Its credentials stay withheld from commands.

Example:
  hermbox plugins disable acmebox`,
		Flags:  withdrawFlags(),
		Before: takes("NAME"),
		Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
			name := strings.ToLower(c.Args().First())
			left, err := stopOrPurgeSandboxes(c, rt, name)
			if err != nil {
				return err
			}
			if err := withdraw(c, rt, name, "disabled", (*plugins.Manager).Disable); err != nil {
				return err
			}
			for _, sandbox := range left {
				say("its sandbox %s remains, %s; enable the plugin again to use or purge it", sandbox.ID, sandbox.State)
			}
			return nil
		}),
	}
}

func pluginsRemoveCommand() *cli.Command {
	return &cli.Command{
		Name:      "remove",
		Usage:     "delete a plugin and its grant",
		ArgsUsage: "NAME",
		Description: `Only the plugin can destroy its sandboxes, so while it has any, this needs --purge or
--keep-sandboxes. Its settings stay in config.yaml.

Example:
  hermbox plugins remove acmebox --purge`,
		Flags:  withdrawFlags(),
		Before: takes("NAME"),
		Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
			name := strings.ToLower(c.Args().First())
			if manager, err := rt.Plugins(); err == nil && !c.Bool("managed") && isOverridden(manager, name) {
				return removeOverridden(c, manager, name)
			}
			left, err := stopOrPurgeSandboxes(c, rt, name)
			if err != nil {
				return err
			}
			if len(left) > 0 && !c.Bool("keep-sandboxes") {
				return abi.Errorf(abi.Invalid, "%s was not removed, since nothing could then reach its sandbox %s",
					name, left[0].ID).
					WithHint("add --purge, while it is enabled, to destroy its sandboxes with their files; " +
						"or --keep-sandboxes")
			}
			if err := withdraw(c, rt, name, "removed", (*plugins.Manager).Remove); err != nil {
				return err
			}
			for _, sandbox := range left {
				say("its sandbox %s remains, %s; delete it at the service, or install the plugin again",
					sandbox.ID, sandbox.State)
			}
			return nil
		}),
	}
}

func isOverridden(manager *plugins.Manager, name string) bool {
	installed, err := manager.Find(name)
	return err == nil && installed.Overrides != nil
}

// removeOverridden leaves the sandboxes, which are the managed plugin's now.
func removeOverridden(c *cli.Context, manager *plugins.Manager, name string) error {
	if c.Bool("purge") {
		return usagef(c, "the managed plugin %s has the sandboxes now; `hermbox sessions purge` destroys them", name)
	}
	if err := manager.Remove(c.Context, name); err != nil {
		return err
	}
	say("removed your own %s; the managed one stays", name)
	return nil
}

func withdrawFlags() []cli.Flag {
	return []cli.Flag{
		managedFlag(),
		&cli.BoolFlag{Name: "purge", Usage: "destroy its sandboxes first, with their files", DisableDefaultText: true},
		&cli.BoolFlag{
			Name:               "keep-sandboxes",
			Usage:              "do not run it again, and leave its sandboxes as they are",
			DisableDefaultText: true,
		},
	}
}

// stopOrPurgeSandboxes stops or destroys a plugin's sandboxes while it can still run, and returns
// those that remain at its service.
func stopOrPurgeSandboxes(c *cli.Context, rt *runtime.Runtime, name string) ([]runtime.SandboxInfo, error) {
	if c.Bool("purge") && c.Bool("keep-sandboxes") {
		return nil, usagef(c, "--purge cannot go with --keep-sandboxes")
	}
	if c.Bool("purge") && c.Bool("managed") {
		return nil, usagef(c, "--purge cannot reach other users' sandboxes; have each run `hermbox sessions purge`")
	}
	manager, err := managerFor(c, rt)
	if err != nil {
		return nil, err
	}
	installed, err := manager.FindOwn(name) // so that no built-in backend's sandboxes are touched
	if err != nil {
		return nil, err
	}
	if installed.Managed || installed.Fault != nil { // a broken one may have taken a built-in backend's name
		return nil, nil //nolint:nilerr // a plugin that cannot load can still be withdrawn
	}
	for _, sandbox := range sandboxesOf(rt, name) {
		switch {
		case c.Bool("purge"):
			if err := rt.RemoveSandbox(c.Context, sandbox.ID, false); err != nil {
				return nil, err
			}
			say("removed %s", sandbox.ID)
		case !c.Bool("keep-sandboxes") && installed.Grant != nil:
			if err := rt.StopSandbox(c.Context, sandbox.ID); err != nil {
				say("warning: %s could not be stopped: %v", sandbox.ID, err)
			}
		}
	}
	return sandboxesOf(rt, name), nil
}

func sandboxesOf(rt *runtime.Runtime, backend string) []runtime.SandboxInfo {
	all, _ := rt.Sandboxes() // `sessions list` names the fault
	return slices.DeleteFunc(all, func(sandbox runtime.SandboxInfo) bool {
		destroyed := !sandbox.Persistent && sandbox.State == "stopped"
		return sandbox.Backend != backend || destroyed
	})
}

func withdraw(
	c *cli.Context, rt *runtime.Runtime, name, done string,
	change func(*plugins.Manager, context.Context, string) error,
) error {
	manager, err := managerFor(c, rt)
	if err != nil {
		return err
	}
	if err := change(manager, c.Context, name); err != nil {
		return err
	}
	say("%s %s%s", done, name, forWhom(manager))
	if c.Bool("managed") {
		say("users' sandboxes are left as they are; only the plugin, or its service, can stop them")
	}
	if cfg, err := rt.Config(); err == nil && strings.EqualFold(cfg.String(config.KeyBackend), name) {
		say("warning: terminal.backend still names it, so commands are refused until that is changed")
	}
	return nil
}
