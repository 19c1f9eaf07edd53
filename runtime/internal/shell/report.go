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

	startDir, dir        string
	inherited, variables map[string]Bytes
	functions            Bytes
	jobs                 string // as `jobs -l` prints them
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
	switch next() {
	case "gone":
		if dir := next(); whole && isDir(dir) {
			got.gone = dir
		}
	case "start":
		got.started = true
		got.startDir = next()
		got.inherited = parseExports(next())
		got.dir = strings.TrimSuffix(next(), "\n")
		got.variables = parseExports(next())
		got.functions = Bytes(next())
		got.ended = whole && isDir(got.dir) && max(len(got.inherited), len(got.variables)) <= maxNames
		got.jobs = next()
	}
	return got
}

func isDir(dir string) bool { return strings.HasPrefix(dir, "/") && len(dir) <= maxVariable }

// parseExports reads the output of declare -px, and keeps each value as it is quoted.
func parseExports(text string) map[string]Bytes {
	variables := map[string]Bytes{}
	for text != "" && len(variables) <= maxNames {
		var statement string
		statement, text = cutStatement(text)
		flags, assignment, _ := strings.Cut(strings.TrimPrefix(statement, "declare -"), " ")
		name, value, _ := strings.Cut(assignment, "=")
		if isArray := strings.ContainsAny(flags, "aA"); !isArray && isLiteral(value) && belongsToSession(name) {
			variables[name] = Bytes(value)
		}
	}
	return variables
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

// belongsToSession is false for what describes one shell process, and for what would
// make shell options outlast their command.
func belongsToSession(name string) bool {
	own := []string{"", "_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS", "BASH_XTRACEFD", tagVariable}
	return strings.Trim(name, nameCharacters) == "" && !slices.Contains(own, name) &&
		!strings.HasPrefix(name, "__hermbox_")
}
