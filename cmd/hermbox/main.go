// Hermbox runs an AI agent's shell commands on a terminal backend, under the user's
// configuration and the administrator's policy. Run hermbox --help.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/builtin/bundled"
	"github.com/hermbox/hermbox/builtin/docker"
	"github.com/hermbox/hermbox/builtin/local"
	"github.com/hermbox/hermbox/builtin/modal"
	"github.com/hermbox/hermbox/builtin/ssh"
	"github.com/hermbox/hermbox/cmd/hermbox/internal/resident"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

func main() {
	delayFirstCollection()
	var kept keptRuntime
	status := 0
	if served := resident.Serve(kept.runResident); !served {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		context.AfterFunc(ctx, stop) // a second interrupt ends hermbox at once
		status = runApp(ctx, newApp(&kept), os.Args)
	}
	kept.close()
	os.Exit(status)
}

// runApp returns the exit status.
func runApp(ctx context.Context, app *cli.App, args []string) int {
	return exitStatus(app.RunContext(ctx, flagsFirst(app, args)))
}

func newApp(kept *keptRuntime) *cli.App {
	return appWith(
		execCommand(kept),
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
	)
}

func appWith(commands ...*cli.Command) *cli.App {
	addCommonFlags(commands)
	return &cli.App{
		Name:  "hermbox",
		Usage: "run an agent's shell commands on a terminal backend",
		Description: `Examples:
  hermbox exec -- 'make test'
  hermbox setup`,
		Commands:                  commands,
		Flags:                     launchFlags(),
		Action:                    needsCommand,
		HideVersion:               true,
		DisableSliceFlagSeparator: true, // an overlay may be a JSON list
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // main exits
	}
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
	asked := launchOf(c)
	return asked.open(newLogHandler(asked.debug))
}

// A launch is what the launch flags say, and where.
type launch struct {
	dir     string // as $PWD spells it, unless a link in that now leads elsewhere
	profile string
	overlay []string
	debug   bool
}

func launchOf(c *cli.Context) (l launch) {
	// The runtime reports a directory that is gone.
	l.dir, _ = os.Getwd()
	for _, level := range c.Lineage() { // innermost first
		if l.profile == "" {
			l.profile = level.String("profile")
		}
		l.overlay = append(level.StringSlice("overlay"), l.overlay...)
		l.debug = l.debug || level.Bool("debug")
	}
	return l
}

func (l launch) open(log slog.Handler) (*runtime.Runtime, error) {
	options := runtime.Options{
		Backends: []backend.Backend{local.New(), docker.New(), ssh.New(), modal.New()},
		Bundled:  bundled.Files(),
		Dir:      l.dir,
		Profile:  l.profile,
		Overlay:  l.overlay,
		Logger:   slog.New(log),
	}
	options.ScreenKeeper = screenKeeper(options)
	return runtime.Open(options)
}
