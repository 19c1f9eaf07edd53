package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/cmd/hermbox/internal/audit"
	"github.com/hermbox/hermbox/cmd/hermbox/internal/remote"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

func installFlags() []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "sha256", Usage: "refuse a plugin whose digest is not `HEX`"},
		&cli.StringFlag{
			Name: "key", Usage: "refuse a plugin that the minisign public `KEY` (or its file) has not signed",
		},
	}, consentFlags()...)
}

func pluginsInstallCommand() *cli.Command {
	return &cli.Command{
		Name:      "install",
		Usage:     "install a plugin from a file, a folder, https:// or oci://",
		ArgsUsage: "SOURCE",
		Description: `A new plugin is disabled. One that is installed already is replaced, as by update;
the flags of enable apply only then.

Examples:
  hermbox plugins install oci://registry.example/acme/acmebox:1.0.0
  sudo hermbox plugins install acmebox.wasm --managed`,
		Flags:  installFlags(),
		Before: takes("SOURCE"),
		Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
			manager, err := managerFor(c, rt)
			if err != nil {
				return err
			}
			f, err := fetchPlugin(c, rt, c.Args().First())
			if err != nil {
				return err
			}
			return installPlugin(c, manager, f)
		}),
	}
}

func pluginsUpdateCommand() *cli.Command {
	return &cli.Command{
		Name:      "update",
		Usage:     "fetch a plugin again, and show what has changed",
		ArgsUsage: "NAME [SOURCE]",
		Description: `The grant is kept if the new version is no wider. Otherwise it asks, and with nobody
to ask the installed version stays.

Example:
  hermbox plugins update acmebox oci://registry.example/acme/acmebox:1.1.0`,
		Flags: installFlags(),
		Before: func(c *cli.Context) error {
			if c.NArg() < 2 {
				return takes("NAME")(c)
			}
			return takes("NAME", "SOURCE")(c)
		},
		Action: withRuntime(updatePlugin),
	}
}

func updatePlugin(c *cli.Context, rt *runtime.Runtime) error {
	manager, err := managerFor(c, rt)
	if err != nil {
		return err
	}
	old, err := manager.FindOwn(c.Args().First())
	if err != nil {
		return err
	}
	name, source := old.Manifest.Name, cmp.Or(c.Args().Get(1), old.Source)
	if source == "" {
		return abi.Errorf(abi.NotConfigured, "%s was copied into place, so its source is not known", name).
			WithHint("give the source after the name")
	}
	f, err := fetchPlugin(c, rt, source)
	switch {
	case err != nil:
		return err
	case f.Manifest().Name != name:
		return abi.Errorf(abi.Invalid, "the source holds the plugin %s, not %s", f.Manifest().Name, name).
			WithHint("install that with `hermbox plugins install`")
	case old.ByDigest && f.SHA256() != old.SHA256 && !c.IsSet("sha256"):
		return abi.Errorf(abi.Denied, "%s was installed by its digest, and the source now has another: %s",
			name, f.SHA256()).
			WithHint("check that with its author, and give it with --sha256")
	}
	return installPlugin(c, manager, f)
}

func fetchPlugin(c *cli.Context, rt *runtime.Runtime, source string) (*plugins.File, error) {
	for _, flag := range []string{"sha256", "key"} {
		// An unset variable in a script must not switch the check off.
		if c.IsSet(flag) && c.String(flag) == "" {
			return nil, usagef(c, "--%s is empty", flag)
		}
	}
	host, err := rt.Host()
	if err != nil {
		return nil, err
	}
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return remote.Fetch(c.Context, host, source, nil)
	}
	var drawn time.Time
	defer fmt.Fprint(os.Stderr, clearLine)
	return remote.Fetch(c.Context, host, source, func(done, total int64) {
		if done == total || time.Since(drawn) > 100*time.Millisecond {
			drawn = time.Now()
			fmt.Fprint(os.Stderr, clearLine, progressBar(done, total))
		}
	})
}

const clearLine = "\r\x1b[K"

func progressBar(done, total int64) string {
	const width, mib = 30, 1 << 20
	if total <= 0 {
		return fmt.Sprintf("%.1f MiB", float64(done)/mib)
	}
	filled := strings.Repeat("#", int(min(done, total)*width/total))
	return fmt.Sprintf("[%-*s] %.1f of %.1f MiB", width, filled, float64(done)/mib, float64(total)/mib)
}

func installPlugin(c *cli.Context, manager *plugins.Manager, f *plugins.File) error {
	m := f.Manifest()
	if interactive() {
		say("checking and compiling %s %s", m.Name, m.Version)
	}
	old, _ := manager.Find(m.Name) // there may be none
	var damage error
	if old != nil {
		_, damage = old.Open()
	}
	installed, changes, err := manager.Install(c.Context, f, plugins.InstallOptions{
		SHA256: c.String("sha256"), Key: c.String("key"), Consent: consentOf(c),
	})
	switch {
	case err != nil:
		return err
	case changes == nil:
		say("installed %s %s (sha256 %s)%s", m.Name, m.Version, f.SHA256(), forWhom(manager))
	case damage != nil && old.SHA256 == f.SHA256():
		say("restored %s %s%s", m.Name, m.Version, forWhom(manager))
	case old != nil && old.SHA256 == f.SHA256() && len(changes.Wider) == 0:
		say("%s %s is up to date", m.Name, m.Version)
	default:
		if installed.Grant == nil || len(changes.Wider) == 0 { // else the question showed them
			audit.PrintChanges(os.Stderr, changes)
		}
		say("updated %s from %s to %s (sha256 %s)%s", m.Name, changes.From, m.Version, f.SHA256(), forWhom(manager))
	}
	warnIfClosedToUsers(manager)
	if installed.Grant == nil && installed.Managed {
		say("it is disabled; review and enable it with `hermbox plugins enable %s --managed`", m.Name)
	} else if installed.Grant == nil {
		say("it is disabled; review and enable it with `hermbox plugins enable %s`", m.Name)
	}
	return nil
}
