package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime"
)

func setupCommand() *cli.Command {
	return &cli.Command{
		Name:  "setup",
		Usage: "choose a backend, configure it, and try it",
		Description: `On a terminal it asks. With --backend it asks nothing, for scripts; set credentials
first with hermbox config set NAME. The backend is selected only once a command has run on it.

Examples:
  hermbox setup
  hermbox setup --backend jail --hosts
  hermbox setup --backend ssh --set ssh_host=build.example.com`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "backend", Usage: "set up the backend `NAME` without asking"},
			&cli.StringSliceFlag{Name: "set", Usage: "save a terminal setting, as `KEY=VALUE`", KeepSpace: true},
			&cli.BoolFlag{
				Name: "hosts", Usage: "allow the hosts that npm, pip, Go and Cargo are set to use",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{
				Name: "toolchains", Usage: "say which folders on your PATH commands can run tools from",
				DisableDefaultText: true,
			},
		},
		Before: takes(),
		Action: withRuntime(runSetup),
	}
}

// A setup is one run of the command.
type setup struct {
	ctx     context.Context
	runtime *runtime.Runtime
	config  *config.Config
	backend string
	needs   runtime.Needs
	asking  bool
}

func runSetup(c *cli.Context, rt *runtime.Runtime) (err error) {
	s := &setup{
		ctx:     c.Context,
		runtime: rt,
		backend: strings.ToLower(c.String("backend")),
		asking:  c.String("backend") == "",
	}
	if s.asking && !interactive() {
		return usagef(c, "there is no terminal to ask on; name a backend with --backend")
	}
	if s.config, err = rt.Config(); err != nil {
		return err
	}
	if s.asking {
		if s.backend, err = s.chooseBackend(); err != nil {
			return err
		}
	}
	if _, err := s.config.With(config.Call{Backend: s.backend}); err != nil {
		return err
	}
	if s.needs, err = rt.Needs(s.backend); err != nil {
		return err
	}

	for _, assignment := range c.StringSlice("set") {
		key, value, ok := strings.Cut(assignment, "=")
		if !ok {
			return usagef(c, "--set takes KEY=VALUE")
		}
		if err := s.config.Set("terminal."+strings.TrimPrefix(key, "terminal."), value); err != nil {
			return err
		}
	}
	if s.asking {
		if err := s.askForNeeds(); err != nil {
			return err
		}
	}
	if s.asking && s.needs.Confined || c.Bool("hosts") {
		if err := s.offerHosts(); err != nil {
			return err
		}
	}
	if c.Bool("toolchains") {
		if err := s.showToolFolders(); err != nil {
			return err
		}
	}
	return s.tryAndSelect()
}

func (s *setup) showToolFolders() error {
	var rows [][]string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		e, err := s.runtime.Session("").WhyPath(s.backend, dir)
		if err != nil {
			return err
		}
		rows = append(rows, []string{dir, allowedOrDenied(e.Allowed) + ": " + e.Reason})
	}
	return printTable(rows)
}

// tryAndSelect leaves terminal.backend alone unless a command runs.
func (s *setup) tryAndSelect() error {
	say("running a test command on %s", s.backend)
	findings := s.runtime.TryCommand(s.ctx, s.backend)
	for _, finding := range findings[1:] {
		say("warning: %s", finding.Detail)
	}
	if findings[0].Status != config.OK {
		return abi.Errorf(abi.NotConfigured, "%s", findings[0].Detail).
			WithHint("your settings are saved and terminal.backend is unchanged; mend this and run setup again")
	}
	say("it %s", findings[0].Detail)
	if current, _ := s.config.Get(config.KeyBackend); !current.Pinned {
		if err := s.config.Set(config.KeyBackend, s.backend); err != nil {
			return err
		}
	}
	if _, err := fmt.Printf("Commands now run on %s.\n", s.backend); err != nil || !s.needs.Confined {
		return err
	}
	return offerFullJail()
}
