package shell

import (
	_ "embed"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/runtime/console"
)

var (
	//go:embed program_control.bash
	controlScript string
	//go:embed program_monitor.bash
	monitorScript string
	//go:embed program_streams.bash
	streamsScript string
)

// Where a program's stream leads, in the scripts' words.
const (
	toPipe     = "pipe"
	toTerminal = "terminal"
	toNull     = "null"
	toStdout   = "stdout"
)

type routes struct{ stdin, stdout, stderr string }

func routesOf(c console.Console) routes {
	route := func(given bool) string {
		switch {
		case given:
			return toPipe
		case c.Terminal != nil:
			return toTerminal
		}
		return toNull
	}
	r := routes{route(c.Stdin != nil), route(c.Stdout != nil), route(c.Stderr != nil)}
	if SameWriter(c.Stdout, c.Stderr) {
		r.stderr = toStdout
	}
	return r
}

// SameWriter reports whether two streams are one.
func SameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

func (r routes) hasPipe() bool { return r.stdin == toPipe || r.stdout == toPipe || r.stderr == toPipe }

func (r routes) assignments() string {
	return fmt.Sprintf("__hermbox_stdin=%s __hermbox_stdout=%s __hermbox_stderr=%s\n", r.stdin, r.stdout, r.stderr)
}

func (p *runningProgram) controlText() string {
	seconds := ""
	if p.Timeout > 0 {
		// It is a little late, since the host can tell a timeout only by its own clock.
		seconds = fmt.Sprint(int(min(p.Timeout.Seconds(), 1<<26)) + 2)
	}
	return fmt.Sprintf("nonce=%s tag=%s seconds=%s monitor=%s\n%s\x00",
		p.control.nonce, p.tag, seconds, shellword.Quote(p.monitorText()), compact(killScript+controlScript))
}

func (p *runningProgram) monitorText() string {
	place := "foreground"
	if p.Console.Terminal == nil {
		place = "nowhere"
	} else if p.Console.NeedsKeys != nil {
		place = "background"
	}
	// The shell gets its script only once the host has heard of it, so no program runs unwatched.
	launcher := `builtin printf '\036%sshell %s\0' ` + p.control.nonce + ` $$ >&4; ` +
		`builtin eval "$(<"$1/script")"; ` + runText
	return fmt.Sprintf("__hermbox_nonce=%s __hermbox_place=%s __hermbox_launcher=%s %s%s", p.control.nonce, place,
		shellword.Quote(launcher), p.routes.assignments(), compact(monitorScript))
}

func (p *runningProgram) streamsText(dir string) string {
	return fmt.Sprintf("nonce=%s dir=%s %s%s\x00",
		p.control.nonce, shellword.Quote(dir), p.routes.assignments(), compact(streamsScript))
}

// shellText returns what the program's shell evaluates: a command's script, whose command replaces it.
func (p *runningProgram) shellText(dir string) string {
	var prelude strings.Builder
	env := []string{tagVariable + "=" + p.tag}
	if !p.sandbox.OnThisMachine {
		env = append(env, withoutStartupFiles(p.Env)...)
	}
	for _, entry := range env {
		prelude.WriteString("builtin export -- " + shellword.Quote(entry) + "\n")
	}
	var text string
	switch {
	case len(p.Args) > 0:
		text = "builtin exec -- " + shellword.Join(p.Args) + " 200>&-"
	case p.routes.stdin == toTerminal:
		text = fmt.Sprintf(`builtin printf %%s %s >%s && builtin exec -- "$BASH" --rcfile %[2]s -i 200>&-`,
			shellword.Quote(p.bashrc()), shellword.Quote(dir+"/bashrc"))
	default:
		text = `builtin eval "$(command cat)"` // a shell that nobody types to has a script for input
	}
	return script(prelude.String(), Call{Text: text, Dir: p.Dir, State: p.State})
}

// bashrc puts the session's state on top of the sandbox's own start-up file. An alias from that file
// would break the definition of a function of the same name, and all that follows it.
func (p *runningProgram) bashrc() string {
	return "[[ -r ~/.bashrc ]] && . ~/.bashrc\nbuiltin shopt -u expand_aliases\n" + p.State.restore() +
		"builtin shopt -s expand_aliases\nPS1=" + shellword.Quote("("+p.Label+") ") + "$PS1\n"
}
