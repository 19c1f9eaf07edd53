package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/mcpinstall"
	"github.com/hermbox/hermbox/internal/agents"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

func mcpInstallCommand() *cli.Command {
	return &cli.Command{
		Name:      "install",
		Usage:     "have an agent use hermbox in place of its own shell and file tools",
		ArgsUsage: "AGENT",
		Description: `AGENT is claude, codex, gemini, opencode, or one from the profile's agents.yaml. It edits the
agent's settings in your home, and prints each change. Run it again after moving hermbox.

Example:
  hermbox mcp install claude`,
		Flags:  []cli.Flag{jsonFlag()},
		Before: takes("AGENT"),
		Action: withRuntime(installMCP),
	}
}

func installMCP(c *cli.Context, rt *runtime.Runtime) error {
	cfg, err := rt.Config()
	if err != nil {
		return err
	}
	agent, err := agents.Find(cfg.Profile(), c.Args().First())
	if err != nil {
		return err
	}
	// Commands can change what is in the project. The home is not one.
	project := paths.Resolve(rt.Workspace())
	inProject := func(path string) bool {
		return paths.Within(path, project) && !paths.Within(paths.Resolve(cfg.UserHome()), project)
	}
	program, err := lastingProgramPath(inProject)
	if err != nil {
		return err
	}
	server := mcpinstall.Server{Program: program, Args: serverArgs(c)}
	server.Variables = mcpinstall.Variables(cfg, os.Environ())
	// The agent goes by its own environment, and not by any .env of hermbox's.
	user := mcpinstall.User{Home: cfg.UserHome(), Getenv: os.Getenv, NoNamespaces: lacksNamespaces()}
	files, err := mcpinstall.Install(agent, server, user)
	if maskErr := maskReplaced(rt, files); maskErr != nil {
		return maskErr
	}
	if err != nil {
		printInstalled(files)
		return err
	}

	for _, file := range agent.MCP {
		if warning := file.WithoutNamespaces.Warning; user.NoNamespaces && warning != "" {
			say("warning: %s", warning)
		}
	}
	if inProject(paths.Resolve(program)) {
		say("warning: commands in this project can replace %s; move it elsewhere, and run this again", program)
	}
	switch {
	case wantsJSON(c):
		return printJSON(map[string]any{"agent": agent.Name, "files": append([]mcpinstall.File{}, files...)})
	case len(files) == 0:
		say("%s uses hermbox already, and nothing was changed", agent.Name)
	default:
		printInstalled(files)
		say("when %s next starts, it uses hermbox in place of its own shell and file tools", agent.Name)
		say("to take that back, remove what was set or added above, and put back each value after \"was\"")
	}
	return nil
}

// lacksNamespaces also counts Ubuntu's restriction, which hermbox's own AppArmor profile lifts for no other program.
func lacksNamespaces() bool {
	if goruntime.GOOS != "linux" {
		return false
	}
	restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") // only Ubuntu has it
	return confine.Probe().Kind != confine.Full || string(restricted) == "1\n" && os.Getuid() != 0
}

func maskReplaced(rt *runtime.Runtime, files []mcpinstall.File) error {
	for _, file := range files {
		for i, change := range file.Changes {
			masked, err := rt.MaskSecrets(string(change.Was))
			if err != nil {
				return err
			}
			file.Changes[i].Was = []byte(masked)
		}
	}
	return nil
}

func printInstalled(files []mcpinstall.File) {
	for _, file := range files {
		fmt.Println(plaintext.Line(file.Path))
		for _, change := range file.Changes {
			line := fmt.Sprintf("set %s to %s", change.Key, change.Value)
			if change.Action == "add" {
				line = fmt.Sprintf("added %s to %s", change.Value, change.Key)
			}
			if len(change.Was) > 0 {
				line += fmt.Sprintf(" (was %s)", change.Was)
			}
			fmt.Println("  " + plaintext.Line(line))
		}
	}
}

// lastingProgramPath prefers the link on PATH, which outlasts an upgrade that puts the program in a new folder.
// A command may have made one that leads through the project, and could then have it lead anywhere.
func lastingProgramPath(inProject func(string) bool) (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("finding this program: %w", err)
	}
	link, _ := exec.LookPath("hermbox") // it need not be on PATH
	if !filepath.IsAbs(link) || paths.Resolve(link) != paths.Resolve(program) {
		return program, nil
	}
	for step := link; step != filepath.Dir(step); step = filepath.Dir(step) {
		if inProject(paths.Resolve(step)) {
			return program, nil
		}
	}
	return link, nil
}

// serverArgs start the server with the flags that this run has.
func serverArgs(c *cli.Context) []string {
	args := []string{"mcp"}
	for _, level := range slices.Backward(c.Lineage()) {
		for _, name := range []string{"profile", "session"} {
			if slices.Contains(level.LocalFlagNames(), name) {
				args = append(args, "--"+name, level.String(name))
			}
		}
		if slices.Contains(level.LocalFlagNames(), "overlay") {
			for _, overlay := range level.StringSlice("overlay") {
				args = append(args, "--overlay", overlay)
			}
		}
	}
	return args
}
