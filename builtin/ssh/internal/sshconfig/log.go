package sshconfig

import (
	"strconv"
	"strings"
)

// A boundedLog keeps the first MiB of what ssh and its programs print on stderr.
type boundedLog []byte

func (l *boundedLog) Write(p []byte) (int, error) {
	*l = append(*l, p[:min(len(p), 1<<20-len(*l))]...)
	return len(p), nil
}

// filesIn returns the files that a log says were read.
func filesIn(log string) (files []string) {
	for line := range strings.Lines(log) {
		_, file, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "debug1: Reading configuration data ")
		if !ok {
			continue
		}
		if plain, err := strconv.Unquote(`"` + file + `"`); err == nil { // bytes beyond ASCII are in octal
			file = plain
		}
		files = append(files, file)
	}
	return files
}

// errorLines returns the end of a log, without what -v added.
func errorLines(log string) string {
	var lines []string
	for line := range strings.Lines(log) {
		if !strings.HasPrefix(line, "debug") && !strings.HasPrefix(line, "OpenSSH_") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	text := strings.Join(lines, "; ")
	return text[max(0, len(text)-600):]
}
