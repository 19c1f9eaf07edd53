// Hermbox runs an AI agent's shell commands on a terminal backend, under the user's
// configuration and the administrator's policy. Run hermbox --help.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/builtin/bundled"
	"github.com/hermbox/hermbox/builtin/docker"
	"github.com/hermbox/hermbox/builtin/local"
	"github.com/hermbox/hermbox/builtin/modal"
	"github.com/hermbox/hermbox/builtin/ssh"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

func main() {
	delayFirstCollection()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second interrupt ends hermbox at once
	app := newApp()
	os.Exit(exitStatus(app.RunContext(ctx, flagsFirst(app, os.Args))))
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "hermbox",
		Usage: "run an agent's shell commands on a terminal backend",
		Description: `Examples:
  hermbox exec -- 'make test'
  hermbox setup`,
		Commands: []*cli.Command{
			execCommand(),
			runCommand(),
			shellCommand(),
			changesCommand(),
			undoCommand(),
			checkCommand(),
			approvalsCommand(),
			whyCommand(),
			statusCommand(),
			doctorCommand(),
			describeCommand(),
			configCommand(),
			backendsCommand(),
			sessionsCommand(),
			jobsCommand(),
			heldCommand(),
			pluginsCommand(),
			networkCommand(),
			filesCommand(),
			forwardCommand(),
			mediaCommand(),
			logCommand(),
			setupCommand(),
			mcpCommand(),
			serveCommand(),
			hermesCommand(),
			completionCommand(),
			versionCommand(),
		},
		Flags:                     launchFlags(),
		Action:                    needsCommand,
		HideVersion:               true,
		DisableSliceFlagSeparator: true, // an overlay may be a JSON list
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // main exits
	}
	addCommonFlags(app.Commands)
	return app
}

// addCommonFlags gives every command the launch flags, and the same handling of usage errors.
func addCommonFlags(commands []*cli.Command) {
	for _, command := range commands {
		command.Flags = append(command.Flags, launchFlags()...)
		command.OnUsageError = onUsageError
		command.HideHelpCommand = true // "help" may be an argument
		addCommonFlags(command.Subcommands)
	}
}

// launchFlags may stand before or after a command's name.
func launchFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "profile", Usage: "use the profile `NAME`"},
		&cli.StringSliceFlag{
			Name:      "overlay",
			Usage:     "a terminal setting as `KEY=VALUE`, weaker than config.yaml",
			KeepSpace: true,
		},
		&cli.BoolFlag{Name: "debug", Usage: "show what plugins log", DisableDefaultText: true},
	}
}

// withRuntime makes an action of a function that needs the runtime.
func withRuntime(action func(*cli.Context, *runtime.Runtime) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		rt, err := open(c)
		if err != nil {
			return err
		}
		return errors.Join(action(c, rt), rt.Close())
	}
}

func open(c *cli.Context) (*runtime.Runtime, error) {
	options := runtime.Options{
		Backends: []backend.Backend{local.New(), docker.New(), ssh.New(), modal.New()},
		Bundled:  bundled.Files(),
	}
	debug := false
	for _, level := range c.Lineage() { // innermost first
		if options.Profile == "" {
			options.Profile = level.String("profile")
		}
		options.Overlay = append(level.StringSlice("overlay"), options.Overlay...)
		debug = debug || level.Bool("debug")
	}
	options.Logger, options.ScreenKeeper = newLogger(debug), screenKeeper(options)
	return runtime.Open(options)
}
