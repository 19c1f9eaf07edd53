package main

import "github.com/urfave/cli/v2"

func mediaCommand() *cli.Command { return &cli.Command{Name: "media", Hidden: true} }
