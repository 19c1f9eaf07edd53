package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/scaffold"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/statefile"
)

func pluginsNewCommand() *cli.Command {
	return &cli.Command{
		Name:      "new",
		Usage:     "start a backend, with what it takes to build and test it",
		ArgsUsage: "NAME",
		Description: `It makes the folder NAME, which builds offline.

Examples:
  hermbox plugins new mybox
  hermbox plugins new mybox --lang rust
  hermbox plugins new mybox --kind process`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "lang", Value: "go", Usage: "the `LANGUAGE`: go or rust"},
			&cli.StringFlag{
				Name: "kind", Value: "http", Usage: "the `KIND`: http calls a service, and process drives a program",
			},
		},
		Before: takes("NAME"),
		Action: withPlugins(func(c *cli.Context, manager *plugins.Manager) error {
			name := c.Args().First()
			template, ok := scaffold.Find(c.String("lang"), c.String("kind"))
			if !ok {
				return usagef(c, "there are scaffolds for go with the kind http or process, and for rust with http")
			}
			m, err := template.Manifest(name)
			if err != nil {
				return err
			}
			if err := manager.Fits(m); err != nil {
				return err
			}
			if err := template.Write(name, name); err != nil {
				return err
			}
			say("made the folder %s; its README.md says how to build and test the plugin", name)
			return nil
		}),
	}
}

func outputFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: usage}
}

func pluginsBuildCommand() *cli.Command {
	return &cli.Command{
		Name:      "build",
		Usage:     "compile a plugin that is written in Go or Rust",
		ArgsUsage: "[DIR]",
		Description: `The same source and compiler give the same bytes. It prints the file's path.

Example:
  hermbox plugins build mybox`,
		Flags: []cli.Flag{outputFlag("write `FILE` instead of DIR/NAME.wasm")},
		Action: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return takes("DIR")(c)
			}
			dir := cmp.Or(c.Args().First(), ".")
			env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
				name, _, _ := strings.Cut(entry, "=")
				return credential.IsName(name)
			})
			module, err := plugins.Build(c.Context, dir, env)
			if err != nil {
				return err
			}
			return writePlugin(module, dir, c.String("output"))
		},
	}
}

func pluginsPackCommand() *cli.Command {
	return &cli.Command{
		Name:        "pack",
		Usage:       "put a manifest into a module that is written in any language",
		ArgsUsage:   "WASM",
		Description: "Example:\n  hermbox plugins pack build/module.wasm --manifest plugin.yaml -o mybox.wasm",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "manifest", Value: plugins.ManifestFile, Usage: "the manifest, a `YAML` file"},
			outputFlag("write `FILE` instead of NAME.wasm"),
		},
		Before: takes("WASM"),
		Action: withPlugins(packPlugin),
	}
}

func writePlugin(module []byte, dir, path string) error {
	f, err := plugins.Parse("the result", module, nil)
	if err != nil {
		return err
	}
	path = cmp.Or(path, filepath.Join(dir, f.Manifest().Name+".wasm"))
	if old, err := plugins.Read(path); err == nil && len(old.Signature()) > 0 && old.SHA256() != f.SHA256() {
		say("warning: %s%s is for the earlier build; sign again, or delete it", path, plugins.SignatureSuffix)
	}
	return publishFile(path, module)
}

// publishFile replaces a file that is meant for others to read, and prints its path.
func publishFile(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	if err := statefile.Write(path, data); err != nil {
		return err
	}
	page{os.Stdout}.line("%s", path)
	return os.Chmod(path, 0o644)
}
