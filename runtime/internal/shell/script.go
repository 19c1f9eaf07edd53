package shell

import (
	"cmp"
	_ "embed"
	"strings"

	"github.com/hermbox/hermbox/internal/shellword"
)

var (
	//go:embed setup.bash
	setupScript string
	//go:embed start.bash
	startScript string
	//go:embed kill.bash
	killScript string
	//go:embed filters.bash
	filtersScript string
	//go:embed guard.bash
	guardScript string
	//go:embed runner.bash
	runnerScript string
	//go:embed spool.bash
	spoolScript string
)

// A shell's launcher is all that shows in the process list. It is one line, so that
// bash numbers the command's lines from 1. Its first half evaluates the script.
const (
	localLauncher = `if [[ -e /dev/fd/3 ]]; then builtin eval "$(</dev/fd/3)"; else builtin eval "$(cat <&3)"; fi; ` +
		runText
	// earlyLauncher gets setup.bash in a variable, so that a shell which is started ahead has that behind it.
	earlyLauncher = `builtin eval "$` + setupVariable + `"; ` + localLauncher
	setupVariable = "__hermbox_setup"

	runText = `builtin eval "$__hermbox_text"; ` +
		`{ __hermbox_status=$?; builtin eval "$__hermbox_save"; } 2>/dev/null; builtin exit "$__hermbox_status"`
)

// compact drops the comments and indentation of a script that is to be sent.
func compact(script string) string {
	var b strings.Builder
	for line := range strings.Lines(script) {
		if line = strings.TrimLeft(line, "\t"); line != "\n" && !strings.HasPrefix(line, "#") {
			b.WriteString(line)
		}
	}
	return b.String()
}

// script returns what a shell's launcher reads, beginning with the prelude.
func script(prelude string, call Call) string { return scriptAfter(prelude+compact(setupScript), call) }

// scriptAfter is [script] without setup.bash. The braces make bash parse all of it first, so a
// script that is cut short runs nothing.
func scriptAfter(prelude string, call Call) string {
	var b strings.Builder
	line := func(parts ...string) {
		for _, part := range parts {
			b.WriteString(part)
		}
		b.WriteByte('\n')
	}
	line("{ ", prelude, "__hermbox_dir=", quoteDir(cmp.Or(call.Dir, ".")))
	line(compact(startScript))
	line("__hermbox_text=", shellword.Quote(call.Text))
	b.WriteString(call.State.restore())
	// The ERR trap is set only once the command's eval has begun. Were one set before,
	// bash would run the command's own a second time, for the eval.
	line(`builtin trap 'builtin trap "$__hermbox_on_error" ERR; builtin trap - DEBUG' DEBUG; }`)
	return b.String()
}

// hasSubstitution reports whether the command may itself start a filter, as in `cmd > >(filter)`.
func (c Call) hasSubstitution() bool {
	return strings.Contains(c.Text, ">(") || strings.Contains(string(c.State.Functions), ">(")
}

// quoteDir leaves a leading ~ or ~user for the sandbox's shell to expand.
func quoteDir(dir string) string {
	first, rest, _ := strings.Cut(dir, "/")
	if user, ok := strings.CutPrefix(first, "~"); ok && strings.Trim(user, nameCharacters+".-") == "" {
		return first + "/" + shellword.Quote(rest)
	}
	return shellword.Quote(dir)
}
