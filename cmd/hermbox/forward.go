package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/runtime"
)

func forwardCommand() *cli.Command {
	return &cli.Command{
		Name:      "forward",
		Usage:     "open ports of the sandbox on this machine's 127.0.0.1, until interrupted",
		ArgsUsage: "[HOST_PORT:]SANDBOX_PORT...",
		Description: `The server may start later, and may listen on the sandbox's 127.0.0.1 or ::1 alone. A
HOST_PORT of 0 is any that is free. It works on jail, docker and ssh.

Examples:
  hermbox forward 15173:5173
  hermbox forward --backend docker --json 3000 0:5432`,
		Flags: []cli.Flag{
			backendFlag(),
			&cli.StringFlag{
				Name: "session", Usage: "use the sandbox of the session `ID`", DefaultText: runtime.DefaultSession,
			},
			agentFlag(),
			jsonFlag(),
		},
		Before: func(c *cli.Context) error {
			_, err := forwardOptions(c)
			return err
		},
		Action: withRuntime(forwardPorts),
	}
}

func forwardOptions(c *cli.Context) (runtime.ForwardOptions, error) {
	options := runtime.ForwardOptions{Backend: c.String("backend")}
	if c.IsSet("backend") && strings.TrimSpace(options.Backend) == "" {
		return options, usagef(c, "--backend is empty")
	}
	if c.NArg() == 0 {
		return options, usagef(c, "SANDBOX_PORT is missing")
	}
	for _, text := range c.Args().Slice() {
		pair, ok := parsePortPair(text)
		if !ok {
			return options, usagef(c, "%q is neither PORT nor HOST_PORT:SANDBOX_PORT, with ports from 1 to 65535", text)
		}
		sameHostPort := func(other runtime.PortPair) bool { return other.Host == pair.Host }
		if pair.Host != 0 && slices.ContainsFunc(options.Ports, sameHostPort) {
			return options, usagef(c, "this machine's port %d is given twice", pair.Host)
		}
		options.Ports = append(options.Ports, pair)
	}
	return options, nil
}

func parsePortPair(text string) (_ runtime.PortPair, ok bool) {
	before, after, isPair := strings.Cut(text, ":")
	if !isPair {
		after = before
	}
	host, hostErr := strconv.ParseUint(before, 10, 16)
	sandbox, sandboxErr := strconv.ParseUint(after, 10, 16)
	pair := runtime.PortPair{Host: uint16(host), Sandbox: uint16(sandbox)}
	return pair, hostErr == nil && sandboxErr == nil && sandbox != 0
}

func forwardPorts(c *cli.Context, rt *runtime.Runtime) error {
	options, err := forwardOptions(c)
	if err != nil {
		return err
	}
	options.Ready = func(opened runtime.Forwarding) error {
		if c.Bool("json") {
			return printJSON(opened)
		}
		for _, pair := range opened.Ports {
			fmt.Printf("127.0.0.1:%d leads to port %d on %s\n", pair.Host, pair.Sandbox, opened.Backend)
		}
		return nil
	}
	return agentSession(c, rt, c.String("agent")).Forward(c.Context, options)
}
