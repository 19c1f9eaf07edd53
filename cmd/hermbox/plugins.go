package main

import "github.com/urfave/cli/v2"

func pluginsCommand() *cli.Command { return &cli.Command{Name: "plugins", Hidden: true} }
