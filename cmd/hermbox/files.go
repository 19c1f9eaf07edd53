package main

import "github.com/urfave/cli/v2"

func filesCommand() *cli.Command { return &cli.Command{Name: "files", Hidden: true} }
