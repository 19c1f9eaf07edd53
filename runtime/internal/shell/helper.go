package shell

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/process"
)

// SystemPath is where hermbox finds bash and the tools of its helpers. They run
// unconfined, so they never use the user's PATH, which may lead into a workspace that
// a jailed command can write.
const SystemPath = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"

func findTool(name string) (string, error) {
	if !process.Supported {
		return "", abi.Errorf(abi.Unsupported, "commands cannot run on this operating system").
			WithHint("use Linux, WSL or macOS")
	}
	for _, dir := range filepath.SplitList(SystemPath) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", abi.Errorf(abi.Unsupported, "%s is not in %s", name, SystemPath).WithHint("install %s", name)
}

// helper returns a process that inherits nothing, and outlives hermbox's terminal.
// Its script is not in its command line, where a command's pkill -f could match it.
func helper(ctx context.Context, name, script string, args ...string) (*exec.Cmd, error) {
	bash, err := findTool("bash")
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, bash, append([]string{"--norc", "-c", `eval "$SCRIPT"`, name}, args...)...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = []string{"PATH=" + SystemPath, "SCRIPT=" + script}, "/", process.NewSession()
	return cmd, nil
}

// endCommand ends the processes of one command, and waits until they are gone.
func endCommand(tag string, pid int) error { return runKiller(`end_command "$@"`, tag, pid) }

// runKiller runs text after kill.bash, with a command's tag and pid as its arguments.
func runKiller(text, tag string, pid int) error {
	// On an overloaded machine it takes many seconds, and if it is cut short, processes stay.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd, err := helper(ctx, "hermbox-kill", killScript+text, tag, fmt.Sprint(pid))
	if err != nil {
		return err
	}
	return cmd.Run()
}

// awaitFilters returns when the filters that a shell left behind have ended, or ctx is done.
func awaitFilters(ctx context.Context, pid int, inodes, jobs string, certain bool) {
	text := filtersScript + `session=$1 input=${2%% *} outputs=${2#* }; await_filters "$3" "$4"`
	cmd, err := helper(ctx, "hermbox-wait", text, fmt.Sprint(pid), inodes, fmt.Sprint(secondsLeft(ctx)),
		fmt.Sprint(certain))
	if err != nil {
		return
	}
	// The jobs quote the command, so they stay out of the process list.
	cmd.Env = append(cmd.Env, "jobs="+jobs[:min(len(jobs), 100<<10)])
	cmd.Cancel = func() error {
		process.KillGroup(cmd.Process.Pid)
		return nil
	}
	_ = cmd.Run() // if it fails, the output is reported as held
}

// discard reads a pipe to its end in another process, so that a background child
// can go on printing after hermbox has exited.
func discard(pipe *os.File) error {
	cmd, err := helper(context.Background(), "hermbox-drain", "exec cat")
	if err != nil {
		return err
	}
	if err := process.Block(pipe); err != nil {
		return err
	}
	cmd.Stdin = pipe
	if err := cmd.Start(); err != nil {
		return err
	}
	go cmd.Wait() //nolint:errcheck // it is only reaped
	return nil
}

// A watchdog is the process that runs guard.bash. It starts when first needed.
type watchdog struct {
	mu      sync.Mutex
	cmd     *exec.Cmd
	input   *os.File
	watched map[int]watch
}

type watch struct {
	tag      string
	deadline time.Time
	inodes   string // see [localShell.inodes]; empty if the command leaves no filters to be ended
}

func (w watch) line(pid int) string {
	return fmt.Sprintf("%d %s %.0f %s\n", pid, w.tag, math.Ceil(time.Until(w.deadline).Seconds()), w.inodes)
}

// watch has the command ended at its deadline, should hermbox not be there to do it.
func (g *watchdog) watch(pid int, w watch) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.watched == nil {
		g.watched = map[int]watch{}
	}
	g.watched[pid] = w
	if g.writeLine(w.line(pid)) == nil {
		return nil
	}
	// There is no watchdog yet, or a command has killed it.
	if err := g.restart(); err != nil {
		return err
	}
	for pid, w := range g.watched {
		if err := g.writeLine(w.line(pid)); err != nil {
			return err
		}
	}
	return nil
}

func (g *watchdog) forget(pid int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.watched, pid)
	_ = g.writeLine(fmt.Sprintln(pid)) // a dead watchdog has nothing to forget
}

func (g *watchdog) writeLine(line string) error {
	if err := g.input.SetWriteDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	_, err := g.input.WriteString(line)
	return err
}

func (g *watchdog) restart() error {
	g.stop()
	cmd, err := helper(context.Background(), "hermbox-guard", killScript+filtersScript+guardScript)
	if err != nil {
		return err
	}
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdin = output
	if err := cmd.Start(); err != nil {
		input.Close()
		return err
	}
	g.cmd, g.input = cmd, input
	return nil
}

func (g *watchdog) stop() {
	if g.cmd != nil {
		_ = g.cmd.Process.Kill() // it may be dead already
		_ = g.cmd.Wait()
		g.input.Close()
		g.cmd, g.input = nil, nil
	}
}
