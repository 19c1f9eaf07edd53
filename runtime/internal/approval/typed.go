package approval

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/hermbox/hermbox/internal/shellword"
)

// edited stands in a line for a key whose effect on it is not known, such as Tab or Up.
const edited = "\x1b"

// editedCommand stands for a line that cannot be known from its keys. It is one that cannot be examined.
const editedCommand = `eval "$line_from_history_or_edited" # keys: `

// Unfinished is what has been typed on a terminal and may yet become part of a command.
type Unfinished struct {
	// Line has not been entered. Block is the lines before it, of a command that goes on.
	Line, Block string
	// Statement is the lines of SQL that no semicolon has ended yet.
	Statement string
	// Reader is what it was typed to.
	Reader Reader
}

// Unknown is the [Unfinished] of a terminal on which something unknown has been typed.
func Unknown() Unfinished { return Unfinished{Line: edited} }

// IsEmpty reports whether the next key begins a new command.
func (u Unfinished) IsEmpty() bool { return u.Line == "" && u.Block == "" }

// Typing is keys that are to be typed on a terminal.
type Typing struct {
	Earlier  Unfinished
	Keys     string
	Terminal Terminal
}

// Typed is what some [Typing] amounts to.
type Typed struct {
	// Command is bash text that stands for the lines that are entered. It is empty if they need no check.
	Command string
	// Edited says that a line cannot be known from its keys.
	Edited bool
	// Relayed says that the keys go to a program such as ssh, behind which a prompt for a password looks like a shell.
	Relayed bool
	Left    Unfinished
}

// ReadKeys works out which commands the keys would run, so that they can be checked as any other is.
func (p Policy) ReadKeys(typing Typing) Typed {
	earlier, reader := typing.Earlier, typing.Terminal.Reader()
	if earlier.Reader != reader && earlier.Reader.takesKeys() {
		earlier = Unfinished{} // that program has had them
	}
	r := keyReader{policy: p, terminal: typing.Terminal}
	left := earlier
	for keys := range strings.SplitAfterSeq(typing.Keys, string(rune(ctrlC))) {
		if left = r.read(left, keys, reader); strings.HasSuffix(keys, string(rune(ctrlC))) {
			left.Block, left.Statement, reader = "", "", typing.Terminal.afterInterrupt()
		}
	}
	if lines, _ := enteredLines("", typing.Keys); earlier.Line != "" && len(lines) > 0 {
		// Something else may have taken the earlier keys, and left these to stand alone.
		r.read(Unfinished{}, lines[0]+"\r", typing.Terminal.Reader().lenient())
	}
	typed := Typed{Edited: r.edited, Relayed: typing.Terminal.runs(relays), Left: left}
	if len(r.commands) == 1 {
		typed.Command = r.commands[0]
		return typed
	}
	for _, command := range r.commands {
		// Each behind an eval of its own, so that an open quote cannot hide the next.
		typed.Command += "eval " + shellword.Quote(command) + "\n"
	}
	return typed
}

// A keyReader collects the commands in one call's keys.
type keyReader struct {
	policy   Policy
	terminal Terminal

	commands []string
	edited   bool
}

func (r *keyReader) add(command string) {
	if command != "" && !slices.Contains(r.commands, command) {
		r.commands = append(r.commands, command)
	}
}

// read returns what is left unfinished.
func (r *keyReader) read(earlier Unfinished, keys string, reader Reader) Unfinished {
	lines, rest := enteredLines(earlier.Line, keys)
	left := Unfinished{Line: rest, Block: earlier.Block, Statement: earlier.Statement, Reader: r.terminal.Reader()}
	var forShell []string
	for _, line := range lines {
		// An editor or a REPL may get the line even if it is busy now, or a shell may get it too.
		var commands []string
		if reader != shell && r.terminal.runs(editors+" "+databases) {
			commands = commandsWithin(line)
		}
		for _, command := range commands {
			r.addIfSuspect(command, prompt)
		}
		if reader != shell && r.terminal.runs(databases) && !r.terminal.HidesKeys() {
			left.Statement = r.readAsSQL(left.Statement, line)
		}
		if reader != editor {
			forShell = append(forShell, line)
		} else if len(commands) > 0 || r.terminal.hasShell() {
			reader = otherProgram // the line may have started a shell, or left the keyboard to one
		}
	}
	if len(forShell) > 0 {
		left.Block = r.readAsShell(left.Block, forShell, reader)
	}
	return left
}

// readAsSQL adds a line to a statement, and returns that if it goes on.
func (r *keyReader) readAsSQL(statement, line string) string {
	statement += strings.ReplaceAll(line, edited, "") + "\n"
	if end := strings.LastIndexAny(statement, `;\`); end >= 0 { // \g ends one too
		r.addIfSuspect("psql -c "+shellword.Quote(statement), prompt)
		return statement[end+1:]
	}
	// The next line may yet narrow a DELETE.
	r.addIfSuspect("psql -c "+shellword.Quote(statement+"WHERE …"), prompt)
	return statement
}

// readAsShell takes lines that a shell may run, and returns those of a command that goes on.
func (r *keyReader) readAsShell(block string, lines []string, reader Reader) string {
	for i, line := range lines {
		mayBeForShell := reader <= typeAhead || r.terminal.ShellReads()
		recalls := reader <= typeAhead && recallsHistory(line) && !inHereDocument(block+strings.Join(lines[:i], "\n"))
		if mayBeForShell && strings.Contains(line, edited) || recalls {
			r.edited = true
			r.add(editedCommand + strings.ReplaceAll(line, edited, "…"))
		}
		if strings.Contains(line, edited) {
			for part := range strings.SplitSeq(line, edited) {
				r.addIfSuspect(part, prompt)
			}
			lines[i] = strings.ReplaceAll(line, edited, "")
		}
	}
	whole := block + strings.Join(lines, "\n")
	goesOn := isIncomplete(whole)
	var covered [ruleCount]bool
	if reader == shell && !goesOn {
		r.add(whole)
		covered = r.policy.rulesFor(whole)
	} else {
		r.addIfSuspect(whole, max(reader, typeAhead))
	}
	// A quote that an earlier line seems to leave open may have been read by something else.
	for line := range strings.SplitSeq(strings.ReplaceAll(whole, "\\\n", ""), "\n") {
		if found := r.policy.rulesFor(line); line != whole && prompt.minds(found, covered) {
			r.add(line)
		}
	}
	// An answer such as O'Brien would otherwise seem to go on for ever.
	isPiped := reader == typeAhead && strings.HasSuffix(strings.TrimSpace(whole), "|")
	if goesOn && (reader == shell || isPiped || strings.HasSuffix(whole, `\`)) {
		return whole + "\n"
	}
	return ""
}

func (r *keyReader) addIfSuspect(text string, reader Reader) {
	if reader.minds(r.policy.rulesFor(text), [ruleCount]bool{}) {
		r.add(text)
	}
}

// minds reports whether text that may not be meant for a shell has matched a rule that is not yet covered.
func (reader Reader) minds(found, covered [ruleCount]bool) bool {
	covered[ruleUnparsable], covered[ruleInvisible] = true, true
	covered[ruleUnknownProgram] = covered[ruleUnknownProgram] || reader > typeAhead
	for r := range found {
		if found[r] && !covered[r] {
			return true
		}
	}
	return false
}

func (p Policy) rulesFor(text string) [ruleCount]bool {
	p.Shell.NoInput = true // what a program is then given is typed too
	c := newChecker(p)
	c.examine(text)
	return c.found
}

func isIncomplete(text string) bool {
	if backslashes := len(text) - len(strings.TrimRight(text, `\`)); backslashes%2 == 1 {
		return true
	}
	return syntax.IsIncomplete(syntaxError(text)) || inHereDocument(text)
}

// inHereDocument reports whether the line after some text is a here-document's.
func inHereDocument(text string) bool {
	err := syntaxError(text)
	return err != nil && strings.Contains(err.Error(), "unclosed here-document")
}

func syntaxError(text string) error {
	_, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(text + "\n")}, "")
	return err
}

var (
	quoted       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\.|"(\\.|[^"\\])*"|'[^']*'`) })
	historyEvent = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|[^$\[{#])![^\s=("]|^\s*\^|(^|[;&|])\s*(fc|r)(\s|$)`)
	})
)

// recallsHistory reports whether a shell would put earlier commands in a line, as it does for !! and fc.
func recallsHistory(line string) bool {
	return historyEvent().MatchString(quoted().ReplaceAllStringFunc(line, func(part string) string {
		if part[0] == '"' {
			return part
		}
		return "_"
	}))
}

const (
	ctrlC = 'C' & 0x1f
	ctrlD = 'D' & 0x1f
	ctrlE = 'E' & 0x1f
	ctrlH = 'H' & 0x1f
	ctrlL = 'L' & 0x1f
	ctrlO = 'O' & 0x1f
	ctrlU = 'U' & 0x1f
	ctrlZ = 'Z' & 0x1f
)

var keySequence = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\[[0-9;]*[A-Z~]|O[A-DFHP-S])`) })

// enteredLines applies keys to a line that has been begun. It returns the lines that they enter, and the rest.
func enteredLines(begun, keys string) (lines []string, rest string) {
	line := []byte(begun)
	known := !strings.Contains(begun, edited)
	for i := 0; i < len(keys); i++ {
		switch key := keys[i]; {
		case key == '\r' || key == '\n':
			lines, line, known = append(lines, string(line)), nil, true
		case key == ctrlC, key == ctrlU && known:
			line, known = nil, true
		case key == ctrlL, (key == ctrlD || key == ctrlZ) && len(line) == 0:
		case (key == 0x7f || key == ctrlH) && known && (len(line) == 0 || line[len(line)-1] < utf8.RuneSelf):
			line = line[:max(len(line)-1, 0)]
		case key >= ' ' && key != 0x7f:
			line = append(line, key)
		default:
			// These run the line without Enter, the last when it follows Ctrl-X or Esc.
			runs := key == ctrlO || key == ctrlD || key == ctrlE && !known
			if line, known = append(line, edited...), false; runs {
				lines = append(lines, string(line))
			}
			if key == edited[0] {
				i += len(keySequence().FindString(keys[i+1:]))
			}
		}
	}
	return lines, string(line)
}
