package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
)

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:        "version",
		Usage:       "print the version",
		Description: "Example:\n  hermbox version --json",
		Flags:       []cli.Flag{jsonFlag()},
		Before:      takes(),
		Action: func(c *cli.Context) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if c.Bool("json") {
				return printJSON(map[string]any{
					"version": version(), "abi": abi.Version, "go": runtime.Version(), "platform": platform,
				})
			}
			_, err := fmt.Printf("hermbox %s (plugin ABI %d, %s, %s)\n",
				version(), abi.Version, runtime.Version(), platform)
			return err
		},
	}
}

// release is set by the linker, for archives.
var release string

// version is otherwise the one that the go command took from the repository.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
