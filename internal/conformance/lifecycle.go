package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/hermbox/hermbox/runtime"
)

// LifecycleCases returns the cases that stop and destroy the backend's sandbox. They must run one
// at a time, while no other session uses it.
func LifecycleCases() []Case {
	return []Case{
		{lifecycle + "a persistent sandbox keeps its files when it is stopped", keepsFilesWhenStopped},
		{lifecycle + "a purge destroys the sandbox's files", purgeDestroysFiles},
		{lifecycle + "a purge ends the sandbox's processes", purgeEndsProcesses},
		{lifecycle + "a sandbox that is gone is reported, and made again", reportsGone},
		{lifecycle + "cleanup of a sandbox that is gone is no error", cleansUpTwice},
	}
}

// ErrNotApplicable is matched by the result of a case that has nothing to check on a backend.
var ErrNotApplicable = errors.New("it does not apply")

const lifecycle = "lifecycle: "

func keepsFilesWhenStopped(p *probe) {
	trace := p.leaveFile()
	sandbox := p.sandbox()
	p.require(sandbox.Persistent, "%w: terminal.container_persistent is false", ErrNotApplicable)
	err := p.runtime.StopSandbox(p.ctx, sandbox.ID)
	p.require(err == nil, "stopping the sandbox: %w", err)
	p.require(p.sandbox().State == "stopped", "the sandbox was not stopped")
	p.require(p.has(trace), "%s was lost; cleanup must keep the files of a sandbox that is persistent", trace)
}

func purgeDestroysFiles(p *probe) {
	p.require(p.isContainer(), "%w: a machine or an account keeps its files", ErrNotApplicable)
	trace := p.leaveFile()
	p.purge()
	p.require(!p.has(trace), "%s is in the next sandbox; cleanup must destroy one that is not persistent", trace)
}

func purgeEndsProcesses(p *probe) {
	sleeper := p.leaveProcess()
	p.purge()
	p.requireEnded(sleeper)
}

// reportsGone also finds a cleanup that does nothing where each new sandbox has a new name.
func reportsGone(p *probe) {
	trace, sleeper := p.leaveFile(), p.leaveProcess()
	p.lose()
	var result runtime.Result
	// A service may go on running commands for a moment after it has agreed to delete a sandbox.
	p.eventually(func() bool {
		result = p.run("true")
		return result.Error == nil && (result.Recreated || !p.sees(sleeper))
	})
	p.require(result.Error == nil,
		"execute must return sandbox_gone for a sandbox that no longer exists; %s", describe(result))
	p.requireEnded(sleeper)
	p.require(result.Recreated || p.has(trace),
		"%s was lost and nobody was told; execute must return sandbox_gone, and leave creating to the host", trace)
}

func cleansUpTwice(p *probe) {
	p.output("true")
	p.lose()
	p.purge()
}

// sandbox returns the one that the probe's session is in.
func (p *probe) sandbox() runtime.SandboxInfo {
	sessions, sessionsErr := p.runtime.Sessions()
	sandboxes, sandboxesErr := p.runtime.Sandboxes()
	err := errors.Join(sessionsErr, sandboxesErr)
	p.require(err == nil, "listing the sandboxes: %w", err)
	i := slices.IndexFunc(sessions, func(s runtime.SessionInfo) bool { return s.ID == p.sessionID })
	p.require(i >= 0, "the session is not listed")
	i = slices.IndexFunc(sandboxes, func(s runtime.SandboxInfo) bool { return s.ID == sessions[i].Sandbox })
	p.require(i >= 0, "the session's sandbox is not listed")
	return sandboxes[i]
}

func (p *probe) isContainer() bool {
	backends, err := p.runtime.Backends()
	p.require(err == nil, "listing the backends: %w", err)
	return slices.ContainsFunc(backends, func(b runtime.BackendInfo) bool {
		return b.Name == p.backend && b.Flags.IsContainer
	})
}

func (p *probe) purge() {
	err := p.runtime.RemoveSandbox(p.ctx, p.sandbox().ID, false)
	p.require(err == nil, "purging the sandbox: %w", err)
}

func (p *probe) lose() {
	err := p.runtime.LoseSandbox(p.ctx, p.sandbox().ID)
	p.require(err == nil, "destroying the sandbox: %w", err)
}

// leaveFile makes a file where commands start, or in the home if that place is this machine's
// project. It returns the file's name as a shell would be given it.
func (p *probe) leaveFile() string {
	name := fmt.Sprint("hermbox-conformance-", rand.Uint64())
	p.prints("echo kept >"+name, "")
	if err := os.Remove(filepath.Join(p.runtime.Workspace(), name)); err == nil {
		name = "~/" + name
		p.prints("echo kept >"+name, "")
	}
	p.leftovers = append(p.leftovers, "rm -f "+name)
	return name
}

func (p *probe) has(file string) bool {
	return p.output("cat "+file+" 2>/dev/null || true") == "kept\n"
}

// A sleeper is a process that is known by the fraction in its argument.
type sleeper int

// find returns a command that prints the sleeper's pid. It does not match its own text.
func (s sleeper) find() string {
	return fmt.Sprintf(`if [ -e /proc/self ]; then grep -las '600\.%[1]d' /proc/[0-9]*/cmdline | cut -d/ -f3; `+
		`else ps -Ao pid=,args= | awk '/600\.%[1]d/ { print $1 }'; fi`, s)
}

func (p *probe) leaveProcess() sleeper {
	s := sleeper(1e8 + rand.IntN(9e8))
	p.prints(fmt.Sprintf(`sleep "600"".%d" </dev/null >/dev/null 2>&1 &`, s), "")
	p.leftovers = append(p.leftovers, "kill $("+s.find()+")")
	p.require(p.eventually(func() bool { return p.sees(s) }), "a background process did not outlive its command")
	return s
}

func (p *probe) sees(s sleeper) bool { return p.output(s.find()) != "" }

// requireEnded also looks on this machine, where a program's or a fake service's sandboxes are.
func (p *probe) requireEnded(s sleeper) {
	ended := p.eventually(func() bool {
		here, _ := exec.CommandContext(p.ctx, "sh", "-c", s.find()).Output() // there may be no shell here
		return len(here) == 0 && !p.sees(s)
	})
	if !ended {
		_ = exec.CommandContext(context.WithoutCancel(p.ctx), "sh", "-c", "kill $("+s.find()+")").Run()
	}
	p.require(ended, "`sleep 600.%d` still runs; cleanup must end all that runs in a sandbox that it destroys", s)
}

// settleTime is how long a service may take to finish what it has agreed to do.
const settleTime = 10 * time.Second

func (p *probe) eventually(holds func() bool) bool {
	for deadline := time.Now().Add(settleTime); ; time.Sleep(settleTime / 40) {
		late := time.Now().After(deadline)
		if holds() {
			return true
		}
		if late || p.ctx.Err() != nil {
			return false
		}
	}
}
