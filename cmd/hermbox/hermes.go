package main

import "github.com/urfave/cli/v2"

func hermesCommand() *cli.Command { return &cli.Command{Name: "hermes", Hidden: true} }
