package shell

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/runtime/backend"
)

// runnerLauncher starts a bash that evaluates its input up to a zero byte. It may pass
// through a login shell such as fish or csh, so it holds no backslash, newline, ! or '.
// With sh in front, a missing bash is status 127 on every backend.
func runnerLauncher() []string {
	return []string{
		"sh",
		"-c",
		`unset BASH_ENV; exec bash --norc -c "$0"`,
		`IFS= read -r -d "" __hermbox && eval "$__hermbox"`,
	}
}

// A link is the host's end of one runner.bash.
type link struct {
	nonce string
	tag   string // of the shell that has been asked for, if one has
	live  bool   // its streams go straight to the runner, and not through a spool

	input          *os.File
	outputs        [2]*os.File
	stdout, stderr *splitter
	cancel         context.CancelFunc

	// done is closed when the backend's Execute has returned with these.
	done     chan struct{}
	exitCode int
	err      error
}

func newLink() *link { return &link{nonce: rand.Text(), done: make(chan struct{})} }

// connect has execute run the launcher. It does not wait.
func (l *link) connect(execute Execute) error {
	var near, far [3]*os.File
	for i := range near {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(append(near[:i], far[:i]...))
			return err
		}
		if near[i], far[i] = r, w; i == 0 {
			near[i], far[i] = w, r
		}
	}
	l.input, l.outputs = near[0], [2]*os.File(near[1:])
	l.stdout = newSplitter(&untilDeadline{pipe: near[1]}, l.nonce)
	l.stderr = newSplitter(&untilDeadline{pipe: near[2]}, l.nonce)

	// A runner outlasts the call that it was started for.
	ctx, cancel := context.WithCancel(context.Background())
	l.cancel = cancel
	go func() {
		defer cancel()
		exitCode, err := execute(ctx, backend.Command{Argv: runnerLauncher(), Files: far[:]})
		if ctx.Err() == nil {
			l.exitCode, l.err = exitCode, err
		}
		close(l.done)
		closeAll(far[:])
		for _, output := range l.outputs {
			// A process on this machine may still hold the pipe.
			_ = output.SetReadDeadline(time.Now().Add(lateOutputTimeout))
		}
	}()
	return nil
}

// send drops errors: the streams that come back tell of a broken link, and why.
func (l *link) send(text string) { _, _ = l.input.WriteString(text) }

// closeInput gives the runner a moment to see the end of its input. It does not wait.
func (l *link) closeInput() {
	l.input.Close()
	closeAll(l.outputs[:])
	time.AfterFunc(lateOutputTimeout, l.cancel)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// program returns what the launcher reads.
func (l *link) program() string {
	text := compact(killScript + filtersScript + runnerScript)
	return fmt.Sprintf("__hermbox_nonce=%s __hermbox_run=%s\n%s\x00", l.nonce, shellword.Quote(runText), text)
}

// prepare returns what makes the runner start a shell, unless that has been sent.
func (l *link) prepare() string {
	if l.tag != "" {
		return ""
	}
	l.tag = rand.Text()
	return l.nonce + " " + l.tag + "\n"
}

// proceed is what a ready shell waits for. Until it is sent, the command has not run.
const proceed = "\n"

// request returns what gets a shell ready for a call.
func (l *link) request(ctx context.Context, call Call) string {
	prepare := l.prepare()
	var prelude strings.Builder
	// The watchdog is a little late, since the host can tell a timeout only by its own clock.
	fmt.Fprintf(&prelude, "builtin echo $$ %s %d %t >&3\n", l.tag, secondsLeft(ctx)+2, l.live && call.Stdin == nil)
	fmt.Fprintf(&prelude, "builtin printf '%s:%d:%t\\0' >&4\n", l.nonce, secondsLeft(ctx), call.hasSubstitution())
	if call.Stdin != nil {
		prelude.WriteString("builtin hash dd || builtin exit 127\n")
	}
	ready := `builtin printf '\036%sready %s\0' ` + l.nonce + " $$"
	prelude.WriteString(ready + "; " + ready + " >&2; builtin read -r -t 900 __hermbox_text || builtin exit\n")
	if call.Stdin == nil {
		prelude.WriteString("exec </dev/null\n")
	} else {
		prelude.WriteString(l.inputPrelude())
	}
	if call.Stderr == nil {
		prelude.WriteString("exec 2>&1\n")
	}
	// These are in place before the shell reports what it inherits, so they are not state.
	for _, entry := range withoutStartupFiles(call.Env) {
		prelude.WriteString("builtin export -- " + shellword.Quote(entry) + "\n")
	}
	text := script(prelude.String(), call)
	return fmt.Sprintf("%s%d\n%s", prepare, len(text), text)
}

// secondsLeft stays within what every bash can count.
func secondsLeft(ctx context.Context) int {
	deadline, _ := ctx.Deadline()
	return int(min(max(time.Until(deadline)/time.Second, 0), 1<<26))
}
