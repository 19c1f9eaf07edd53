package shell

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/console"
)

// A Program runs on its caller's console. It starts as a command does, and leaves the session as it was.
//
// It takes up to three processes of the backend's, which meet at named pipes in the sandbox: see
// program_control.bash, program_monitor.bash and program_streams.bash.
type Program struct {
	// Args may be empty, for an interactive bash whose prompt begins with Label.
	Args  []string
	Label string
	// Dir, State and Env are as in a [Call]. ToolEnv is the environment of hermbox's own processes.
	Dir          string
	State        State
	Env, ToolEnv []string
	// Timeout may be zero, for none.
	Timeout time.Duration
	Console console.Console
	// OnTerminal is the backend's ExecuteOnTerminal. It is needed if the console has a terminal.
	OnTerminal func(context.Context, backend.Command, console.Terminal) (int, error)
}

// CommandLine returns the text by which a program's arguments are judged and logged.
func CommandLine(args []string) string { return cmp.Or(shellword.Join(args), "bash") }

const (
	// hangUpTimeout bounds the wait for a program that was hung up. The sandbox kills it after five seconds.
	hangUpTimeout = 15 * time.Second
	// lastRecordTimeout bounds the wait for what the monitor wrote before it ended, if it was not killed.
	lastRecordTimeout = 5 * time.Second
)

// RunProgram runs a program until it ends. When ctx is done, or this process dies, the program is hung up.
// An [abi.SandboxGone] error means that it did not start.
func RunProgram(ctx context.Context, sandbox Sandbox, program Program) (outcome Outcome, err error) {
	if sandbox.Begin != nil {
		end, err := sandbox.Begin(ctx)
		if err != nil {
			return Outcome{}, err
		}
		defer func() { outcome.Notices = end() }()
	}
	if program.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, program.Timeout, errTimeout)
		defer cancel()
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	p := &runningProgram{
		Program: program, sandbox: sandbox, routes: routesOf(program.Console), tag: rand.Text(),
		control: newLink(), records: make(chan string), fail: fail,
		sized: make(chan struct{}), ended: make(chan struct{}),
	}
	outcome, err = p.run(ctx)
	if broken, ok := errors.AsType[inputError](context.Cause(ctx)); ok && err == nil {
		return Outcome{}, broken
	}
	return outcome, err
}

type runningProgram struct {
	Program
	sandbox Sandbox
	routes  routes
	tag     string
	fail    context.CancelCauseFunc

	control *link
	streams *programStreams // nil if every stream is the terminal or nothing
	records chan string
	// report is setup.bash's. It may be read once records has given the exit.
	report bytes.Buffer
	status int // the program's

	sized chan struct{} // closed when the terminal has its size
	// err is the backend's word on the monitor, once ended is closed.
	ended chan struct{}
	err   error
}

func (p *runningProgram) run(ctx context.Context) (Outcome, error) {
	if err := p.control.connect(p.executeTool); err != nil {
		return Outcome{}, err
	}
	defer p.control.closeInput()
	dir, err := p.prepare(ctx)
	if ctx.Err() != nil {
		return stopped(context.Cause(ctx), false), nil
	} else if err != nil {
		return Outcome{}, err
	}
	defer context.AfterFunc(ctx, func() { p.control.input.Close() })() // even in the middle of a write
	listening, stopListening := context.WithCancel(context.Background())
	defer stopListening()
	go p.listen(listening)
	if p.routes.hasPipe() {
		if p.streams, err = p.joinStreams(dir); err != nil {
			return Outcome{}, err
		}
		defer p.streams.close()
	}
	abandon := p.startMonitor(dir)
	defer func() {
		abandon()
		<-p.ended
	}()

	exited, err := p.follow(ctx, dir)
	if exited {
		p.control.send("ended\n")
	}
	p.control.input.Close()
	p.awaitEnd(ctx, exited)
	switch {
	case ctx.Err() != nil:
		return stopped(context.Cause(ctx), false), nil
	case err != nil:
		return Outcome{}, err
	}
	report := readReport(&p.report)
	report.started = report.started || p.status > 128 // a signal may come before the shell has got that far
	outcome, err := outcomeOf(Call{Dir: p.Dir}, report, p.status, false, nil)
	outcome.Change = nil
	return outcome, errors.Join(err, p.streams.failure())
}

// executeTool runs the launcher of one of hermbox's own scripts.
func (p *runningProgram) executeTool(ctx context.Context, command backend.Command) (int, error) {
	command, err := p.withBash(command, p.ToolEnv, "-c", command.Argv[len(command.Argv)-1])
	if err != nil {
		return 0, err
	}
	return p.sandbox.Execute(ctx, command)
}

// withBash returns a command that runs bash with those arguments. env applies on this machine only.
func (p *runningProgram) withBash(command backend.Command, env []string, args ...string) (backend.Command, error) {
	if !p.sandbox.OnThisMachine {
		command.Argv = append([]string{"sh", "-c", `unset BASH_ENV; exec bash --norc "$@"`, "sh"}, args...)
		return command, nil
	}
	bash, err := findTool("bash")
	command.Argv = append([]string{bash, "--norc"}, args...)
	command.Env, command.Started = withoutStartupFiles(env), func(int) {}
	return command, err
}

// prepare starts the control script, and returns the directory that it has made.
func (p *runningProgram) prepare(ctx context.Context) (dir string, _ error) {
	defer context.AfterFunc(ctx, p.control.closeInput)()
	complaints := make(chan string, 1)
	go func() {
		last := tail.New(1024)
		_, _ = io.Copy(last, p.control.stderr.from) // it is only an explanation
		complaints <- last.String()
	}()
	go p.control.send(p.controlText())
	for named := false; len(dir) < maxVariable; {
		output, record, err := p.control.stdout.next()
		switch {
		case err != nil:
			p.control.input.Close()
			<-p.control.done
			if p.control.err != nil {
				return "", p.control.err
			}
			return "", errCannotPrepare(<-complaints)
		case record == "directory":
			named = true
		case record == "ready":
			return dir, nil
		case named:
			dir += string(output)
		}
	}
	return "", errBadRecord
}

func errCannotPrepare(complaint string) error {
	return abi.Errorf(abi.Unsupported, "the sandbox could not prepare for a program: %q", strings.TrimSpace(complaint)).
		WithHint("it needs bash, cat, mkdir, mkfifo, rm, sleep and a temporary directory; `hermbox exec` needs less")
}

// listen passes on the records that come through the control script.
func (p *runningProgram) listen(ctx context.Context) {
	defer close(p.records)
	for {
		output, record, err := p.control.stdout.next()
		if err != nil {
			return
		}
		if output != nil {
			p.report.Write(output[:min(len(output), maxReport-p.report.Len())])
			continue
		}
		select {
		case p.records <- record:
		case <-ctx.Done():
			return
		}
		if strings.HasPrefix(record, "exit ") {
			return
		}
	}
}

func (p *runningProgram) startMonitor(dir string) (abandon func()) {
	ctx, abandon := context.WithCancel(context.Background())
	go func() {
		defer close(p.ended)
		_, p.err = p.executeMonitor(ctx, dir+"/monitor")
	}()
	return abandon
}

func (p *runningProgram) executeMonitor(ctx context.Context, file string) (int, error) {
	if terminal := p.Console.Terminal; terminal != nil {
		command, err := p.withBash(backend.Command{}, p.Env, "-m", file)
		if err != nil {
			return 0, err
		}
		command.Started = func(int) { close(p.sized) }
		return p.OnTerminal(ctx, command, *terminal)
	}
	close(p.sized)
	// The program's streams are elsewhere.
	var unused pipes
	unused.empty()
	unused.add(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	unused.repeatLast()
	defer unused.closeShellEnds()
	command, err := p.withBash(backend.Command{Files: unused.shellEnds}, p.Env, file)
	if err := errors.Join(err, unused.err); err != nil {
		return 0, err
	}
	return p.sandbox.Execute(ctx, command)
}

// follow answers the sandbox and the caller until the program has exited, or is to be hung up.
func (p *runningProgram) follow(ctx context.Context, dir string) (exited bool, _ error) {
	var shell int
	// Each of these is nil, and so never ready, until its time has come.
	var sized <-chan struct{}
	var signals <-chan string
	var late <-chan time.Time
	for ended := p.ended; ; {
		select {
		case <-ctx.Done():
			return false, nil
		case <-sized:
			call(p.Console.Started)
			p.control.send(fmt.Sprintf("start %d\n%s\x00", shell, p.shellText(dir)))
			sized, signals = nil, p.Console.Signals
		case name := <-signals:
			p.control.send("signal " + name + "\n")
		case <-ended:
			if p.err != nil {
				return false, p.lost(p.err)
			}
			ended, late = nil, time.After(lastRecordTimeout)
		case <-late:
			return false, p.lost(nil)
		case <-p.streams.failed():
			return false, p.lost(p.streams.link.err)
		case record, open := <-p.records:
			if !open {
				return false, p.lost(nil)
			}
			word, value, _ := strings.Cut(record, " ")
			switch number, _ := strconv.Atoi(value); {
			case word == "shell" && shell == 0 && number > 1:
				shell, sized = number, p.sized
			case word == "stopped":
				p.resume(value)
			case word == "copied" && p.streams.hasSentAll():
				p.control.send("input-ended\n")
			case word == "exit" && number >= 0 && number <= 255:
				p.status = number
				return true, nil
			}
		}
	}
}

// resume has the caller deal with a program that a signal has stopped, and then lets it go on.
func (p *runningProgram) resume(signal string) {
	if needsKeys := p.Console.NeedsKeys; needsKeys != nil && (signal == "TTIN" || signal == "TTOU") {
		needsKeys()
	} else {
		call(p.Console.Stopped)
	}
	p.control.send("resume\n")
}

func call(f func()) {
	if f != nil {
		f()
	}
}

// lost returns the error for a program whose end was not heard of. The backend's may be nil.
func (p *runningProgram) lost(err error) error {
	if err == nil && closed(p.control.done) {
		err = p.control.err
	}
	switch {
	case err == nil:
		return abi.Errorf(abi.Unreachable, "the processes that watch over the program were killed").
			WithHint("the program may have run in part; check before running it again")
	case abi.AsError(err).Kind == abi.SandboxGone:
		return abi.Errorf(abi.Unreachable, "%v", err) // not wrapped, so that it is not run again
	}
	return err
}

// awaitEnd waits for the last output and the last process. If the program ended by itself, that is for as
// long as the caller takes to accept the output.
func (p *runningProgram) awaitEnd(ctx context.Context, exited bool) {
	awaited := append(p.streams.outputsDone(), p.ended, p.control.done)
	if !exited {
		// Only the control script can tell when a program is gone whose monitor was killed.
		ctx, cancel := context.WithTimeout(context.Background(), hangUpTimeout)
		defer cancel()
		awaitAll(ctx, p.control.done)
		ctx, cancel = context.WithTimeout(ctx, time.Second)
		defer cancel()
		awaitAll(ctx, awaited...)
		return
	}
	awaitAll(ctx, awaited...)
}

func awaitAll(ctx context.Context, channels ...<-chan struct{}) {
	for _, c := range channels {
		select {
		case <-c:
		case <-ctx.Done():
		}
	}
}
