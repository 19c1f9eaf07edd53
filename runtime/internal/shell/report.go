package shell

import (
	"bufio"
	"io"
	"slices"
	"strings"
)

// Bounds on a shell's report, which a command can write to.
const (
	maxReport = 16 << 20
	maxNames  = 20_000
)

// A report is what setup.bash says about a shell.
type report struct {
	started bool   // the command was reached
	gone    string // if it was not, for want of its directory: the nearest that exists
	ended   bool   // the rest was reported too

	startDir, dir    string
	inherited, final values
	functions        Bytes
	jobs             string // as `jobs -l` prints them
}

// readReport reads fields until the report is whole, or r ends.
func readReport(r io.Reader) (got report) {
	fields := bufio.NewReaderSize(io.LimitReader(r, maxReport), 16<<10)
	whole := true
	next := func() string {
		field, err := fields.ReadString(0)
		whole = whole && err == nil
		return strings.TrimSuffix(field, "\x00")
	}
	inherited := next()
	switch next() {
	case "gone":
		if dir := next(); whole && isDir(dir) {
			got.gone = dir
		}
	case "start":
		got.started = true
		got.startDir = next()
		got.inherited = parseValues(inherited)
		got.dir = strings.TrimSuffix(next(), "\n")
		got.final = parseValues(next())
		got.functions = Bytes(next())
		got.ended = whole && isDir(got.dir) && max(got.inherited.count(), got.final.count()) <= maxNames
		got.jobs = next()
	}
	return got
}

func isDir(dir string) bool { return strings.HasPrefix(dir, "/") && len(dir) <= maxVariable }

// values are a shell's variables and options, in the forms that [State] describes.
type values struct{ exported, unexported, options map[string]Bytes }

func (v values) count() int { return len(v.exported) + len(v.unexported) + len(v.options) }

// parseValues reads the output of declare -p, shopt -ps and umask -p.
func parseValues(text string) values {
	v := values{map[string]Bytes{}, map[string]Bytes{}, map[string]Bytes{}}
	for text != "" && v.count() <= maxNames {
		var statement string
		statement, text = cutStatement(text)
		verb, rest, _ := strings.Cut(statement, " ")
		switch option := strings.TrimPrefix(rest, "-s "); {
		case verb == "declare":
			v.addVariable(rest)
		case verb == "large" && belongsToSession(rest):
			v.unexported[rest] = tooLarge
		case verb == "umask" && isName(rest):
			v.options[umaskOption] = Bytes(rest)
		case verb == "shopt" && isName(option) && option != "extdebug": // that one turns on set -E and -T
			v.options[option] = "on"
		}
	}
	return v
}

// addVariable takes what follows "declare". Of the attributes, read-only is not kept.
func (v values) addVariable(declaration string) {
	flags, assignment, _ := strings.Cut(declaration, " ")
	name, value, hasValue := strings.Cut(assignment, "=")
	isArray := strings.ContainsAny(flags, "aA")
	isList := isArray && strings.HasPrefix(strings.TrimPrefix(value, "'"), "(") // bash before 4.4 quotes it
	if !belongsToSession(name) || hasValue && !isList && !isLiteral(value) {
		return
	}
	if strings.Contains(flags, "x") && !isArray {
		if hasValue {
			v.exported[name] = Bytes(value)
		}
		return
	}
	kept := "-"
	for _, flag := range "aAilnu" {
		if strings.ContainsRune(flags, flag) {
			kept += string(flag)
		}
	}
	switch {
	case isSetByBash(name):
	case name == "IFS": // scripts set it along with set -e, and it would silently change how later words are split
	case hasValue && kept == "-":
		v.unexported[name] = Bytes("-- " + value)
	case hasValue:
		v.unexported[name] = Bytes(kept + " " + value)
	case kept != "-":
		v.unexported[name] = Bytes(kept)
	}
}

// isLiteral reports whether value is one "..." or $'...' in which nothing is expanded.
func isLiteral(value string) bool {
	body, ok := strings.CutPrefix(value, `"`)
	special := "\"$`"
	if !ok {
		body, ok = strings.CutPrefix(value, "$'")
		special = "'"
	}
	for i := 0; ok && i < len(body); i++ {
		if body[i] == '\\' {
			i++
		} else if strings.IndexByte(special, body[i]) >= 0 {
			return body[i:] == special[:1]
		}
	}
	return false
}

// cutStatement cuts text at the first newline that is outside "..." and $'...'.
func cutStatement(text string) (statement, rest string) {
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && c == '\n':
			return text[:i], text[i+1:]
		}
	}
	return text, ""
}

const nameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

func isName(text string) bool { return text != "" && strings.Trim(text, nameCharacters) == "" }

// belongsToSession is false for what describes one shell process, and for what would
// make the options of set outlast their command.
func belongsToSession(name string) bool {
	own := []string{"_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS", "BASH_XTRACEFD", tagVariable}
	return isName(name) && !slices.Contains(own, name) && !strings.HasPrefix(name, "__hermbox_")
}

// isSetByBash is true for the unexported variables that each shell has its own value of.
func isSetByBash(name string) bool {
	switch name {
	case "BASH", "BASHPID", "COMP_WORDBREAKS", "COPROC", "COPROC_PID", "DIRSTACK", "EPOCHREALTIME", "EPOCHSECONDS",
		"EUID", "FUNCNAME", "GROUPS", "HISTCMD", "HOSTTYPE", "IGNOREEOF", "LINENO", "MACHTYPE", "OPTERR", "OPTIND",
		"OSTYPE", "PIPESTATUS", "POSIXLY_CORRECT", "PPID", "RANDOM", "SECONDS", "SRANDOM", "UID":
		return true
	}
	return strings.HasPrefix(name, "BASH_")
}
