package hostfuncs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/argv"
	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/runtime/backend"
)

// daemonGrace is how long a program's output is awaited after it has ended. One that
// starts a daemon may leave its pipes open for good.
const daemonGrace = 250 * time.Millisecond

// AddProcess adds a command for a template's {command}.
func (c *Call) AddProcess(command backend.Command) *Command { return addCommand(c, command) }

func (c *Call) runProcess(request abi.ProcessRequest) (abi.ProcessResult, error) {
	declared := c.scope.Manifest.Capabilities.Process
	if declared == nil || declared.Templates[request.Template] == nil {
		return abi.ProcessResult{}, abi.Errorf(abi.Denied, "the manifest has no template named %.80q", request.Template)
	}
	template, err := argv.Parse(declared.Templates[request.Template])
	if err != nil {
		return abi.ProcessResult{}, err
	}
	if !template.TakesCommand && request.Command != 0 {
		return abi.ProcessResult{}, abi.Errorf(abi.Invalid, "the template %s has no {command}", request.Template)
	}
	cmd, err := c.prepareProgram(declared, template)
	if err != nil {
		return abi.ProcessResult{}, err
	}
	c.logLine(fmt.Sprintf("running %q", cmd.Args))
	if !template.TakesCommand {
		return c.capture(cmd)
	}
	exitCode, err := runCommand(c, request.Command, func(command backend.Command) (int, error) {
		cmd.Args = append(cmd.Args, command.Argv...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = command.Files[0], command.Files[1], command.Files[2]
		return c.runProgram(cmd)
	})
	return abi.ProcessResult{ExitCode: exitCode}, err
}

func (c *Call) prepareProgram(declared *abi.Process, template argv.Template) (*exec.Cmd, error) {
	arguments, input, err := c.scope.fill(template)
	if err != nil {
		return nil, err
	}
	env := c.scope.Sandbox.Host.HelperEnv(declared.Env...)
	program, err := findProgram(declared.Programs, env)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(c.ctx, program, arguments...)
	cmd.Env = append([]string{}, env...) // nil would mean hermbox's own
	cmd.Dir = string(os.PathSeparator)   // a project must not supply its files
	if input != nil {
		cmd.Stdin = bytes.NewReader(input)
	}
	cmd.SysProcAttr = process.NewSession()
	cmd.WaitDelay = daemonGrace
	cmd.Cancel = func() error {
		process.KillGroup(cmd.Process.Pid)
		return nil
	}
	return cmd, nil
}

// findProgram searches the PATH that the program will have, which is not hermbox's own.
func findProgram(names, env []string) (string, error) {
	dirs := filepath.SplitList(pathOf(env, runtime.GOOS))
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, name := range names {
		for _, dir := range dirs {
			if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return program, nil
			}
		}
	}
	return "", abi.Errorf(abi.NotConfigured, "%s is not in PATH", strings.Join(names, " or ")).
		WithHint("install it, or add its directory to PATH")
}

// pathOf returns the last PATH in env. Windows spells it Path, and ignores letter case.
func pathOf(env []string, goos string) (path string) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if name == "PATH" || goos == "windows" && strings.EqualFold(name, "PATH") {
			path = value
		}
	}
	return path
}

func (c *Call) runProgram(cmd *exec.Cmd) (int, error) {
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, fmt.Errorf("starting %s: %w", cmd.Path, err)
	}
	return process.Status(cmd.ProcessState.Sys().(syscall.WaitStatus)), c.ctx.Err()
}

// capture masks every known secret, since the program runs as the user and may print any. The
// plugin cannot use that to test a guess: it gives the program no input, and hears only the end.
// The output is masked before it is bounded, since a cut could split a secret.
func (c *Call) capture(cmd *exec.Cmd) (abi.ProcessResult, error) {
	var stdout, stderr head
	host := c.scope.Sandbox.Host
	masked := [...]io.WriteCloser{host.Redactor(&stdout), host.Redactor(&stderr)}
	cmd.Stdout, cmd.Stderr = masked[0], masked[1]
	exitCode, err := c.runProgram(cmd)
	if err := errors.Join(err, masked[0].Close(), masked[1].Close()); err != nil {
		return abi.ProcessResult{}, err
	}
	return abi.ProcessResult{
		ExitCode: exitCode, Stdout: string(stdout.data), Stderr: string(stderr.data),
		Truncated: stdout.cut || stderr.cut,
	}, nil
}

// A head keeps the start of what is written to it.
type head struct {
	data []byte
	cut  bool
}

func (h *head) Write(p []byte) (int, error) {
	room := abi.MaxData - len(h.data)
	h.data, h.cut = append(h.data, p[:min(len(p), room)]...), h.cut || len(p) > room
	return len(p), nil
}
