package approval

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/shellword"
)

// A Terminal is the state of one that keys are to be typed on.
type Terminal struct {
	// Command started the job.
	Command string
	// Canonical says that the kernel collects each line, and Echo that it shows what is typed.
	Canonical, Echo bool
	// Foreground has the first words of the processes that may read the keyboard, and of their descendants.
	// Others has those of the rest.
	Foreground, Others [][]string
}

// A Reader is what will take the keys. The earlier ones are checked more strictly.
type Reader int

const (
	shell        Reader = iota // an interactive shell, a program that leads to one, or nobody knows
	typeAhead                  // the kernel keeps the lines, and a shell may come to read them
	prompt                     // the kernel keeps the lines for some other program
	otherProgram               // a program takes each key, and nothing is known of it
	editor                     // the same, and its lines are not a shell's: an editor, a pager or a REPL
)

// takesKeys is true if keys are gone once they are typed, and cannot be left over for a shell.
func (reader Reader) takesKeys() bool { return reader >= otherProgram }

// lenient is for text that may be only a part of a line.
func (reader Reader) lenient() Reader { return max(reader, prompt) }

const (
	shells = "sh bash rbash dash ash zsh ksh mksh fish csh tcsh nu pwsh xonsh elvish"
	// What these pass the keys to cannot be seen.
	relays = "ssh mosh-client telnet nc ncat socat tmux screen zellij sudo su doas docker podman kubectl hermbox"

	editors = "vi vim nvim view vimdiff editor nano pico emacs micro hx kak joe mg less more pager top htop " +
		"python pypy ipython bpython node deno bun irb pry ruby lua luajit php ghci julia R gdb lldb"
	databases = "psql mysql mariadb sqlite duckdb"
)

// Reader says what would take a key that was typed now.
func (t Terminal) Reader() Reader {
	switch {
	case len(t.Foreground) == 0, t.ShellReads() && !t.HidesKeys():
		return shell
	case t.Canonical && t.Echo && t.hasShell():
		return typeAhead
	case t.Canonical && t.runs(databases):
		return editor
	case t.Canonical:
		return prompt
	case t.runs(relays):
		return shell
	case t.runs(databases), t.runs(editors):
		return editor
	}
	return otherProgram
}

// runs reports whether one of some programs is in the foreground.
func (t Terminal) runs(names string) bool {
	return slices.ContainsFunc(t.Foreground, func(args []string) bool { return oneOf(plainName(args[0]), names) })
}

// HidesKeys is true at a prompt for a password, such as that of `read -s`.
func (t Terminal) HidesKeys() bool { return t.Canonical && !t.Echo }

// ShellReads reports whether an interactive shell may read the keyboard.
func (t Terminal) ShellReads() bool { return slices.ContainsFunc(t.Foreground, isInteractiveShell) }

// hasShell reports whether an interactive shell runs in the job, or may be about to.
func (t Terminal) hasShell() bool {
	return slices.ContainsFunc(slices.Concat(t.Foreground, t.Others), isInteractiveShell) ||
		slices.ContainsFunc(strings.Fields(t.Command), func(word string) bool {
			return oneOf(plainName(strings.Trim(word, `;&|()'"`)), shells)
		})
}

// afterInterrupt returns the reader of the keys that follow Ctrl-C.
func (t Terminal) afterInterrupt() Reader {
	if t.hasShell() {
		return min(t.Reader(), typeAhead)
	}
	return t.Reader()
}

// plainName makes "vim" of /usr/bin/vim.tiny, "python" of python3.12, and "bash" of a login shell's -bash.
func plainName(word string) string {
	name, _, _ := strings.Cut(path.Base(strings.TrimPrefix(word, "-")), ".")
	if name == "Python" { // on macOS
		return "python"
	}
	return strings.TrimRight(name, "0123456789:")
}

func isInteractiveShell(args []string) bool {
	if len(args) > 1 && oneOf(plainName(args[0]), "busybox python") {
		args = args[1:]
	}
	if !oneOf(plainName(args[0]), shells) {
		return false
	}
	line := parseLeading(args[1:], "-o -O --rcfile --init-file")
	return line.has("-i -s") || !line.has("-c") && (line.operand(0) == "" || isStream(line.operand(0)))
}

var (
	// shellEscape matches how editors, pagers, debuggers and REPLs are told to run the rest of a line.
	shellEscape = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^\s*(?:\\?!+|[.%]?(?:shell|system|sx)\b)|` +
			`:[^!]*!|:\s*(?:ter[a-z]*|sh|shell)\b)(.*)`)
	})
	startsProgram = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\b(system|[pP]open|subprocess|spawn\w*|exec\w*|run|call|check_\w+|getoutput)\b`)
	})
	stringLiteral = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`"(\\.|[^"\\])*"|'(\\.|[^'\\])*'`)
	})
	deletesTree = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b(rmtree|rm_rf?|rmSync)\(`) })
)

// commandsWithin returns the commands that a line of an editor or a REPL plainly runs.
func commandsWithin(line string) (commands []string) {
	if deletesTree().MatchString(line) {
		commands = append(commands, "rm -r -- "+shellword.Quote(strings.ReplaceAll(line, edited, "")))
	}
	for part := range strings.SplitSeq(line, edited) {
		if match := shellEscape().FindStringSubmatch(part); match != nil {
			commands = append(commands, match[1])
		}
	}
	// Prose has such words too, but not with a bracket.
	if at := startsProgram().FindStringIndex(line); at != nil && strings.Contains(line[at[0]:], "(") {
		var words []string
		for _, literal := range stringLiteral().FindAllString(line[at[0]:], -1) {
			words = append(words, strings.NewReplacer(`\"`, `"`, `\'`, `'`).Replace(literal[1:len(literal)-1]))
		}
		if len(words) > 0 {
			commands = append(commands, words[0])
		}
		if len(words) > 1 {
			commands = append(commands, shellword.Join(words))
		}
	}
	return commands
}
