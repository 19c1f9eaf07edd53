package main

import (
	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/plugins"
)

// packPlugin refuses what nobody could install, such as a plugin with a reserved name.
func packPlugin(c *cli.Context, manager *plugins.Manager) error {
	module, err := plugins.PackFiles(c.Args().First(), c.String("manifest"))
	if err != nil {
		return err
	}
	f, err := plugins.Parse("the result", module, nil)
	if err != nil {
		return err
	}
	if err := manager.Fits(f.Manifest()); err != nil {
		return err
	}
	return writePlugin(module, ".", c.String("output"))
}
