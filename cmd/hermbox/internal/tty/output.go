package tty

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Output returns the writer for what a sandbox prints to a file. If that is a terminal, it lets by only the escape
// sequences that draw. Closing it undoes the modes that they set, and leaves the file open.
func Output(file *os.File) io.WriteCloser {
	return &output{file: file, isTerminal: term.IsTerminal(int(file.Fd()))}
}

type output struct {
	file       *os.File
	isTerminal bool
	filter     filter
}

func (o *output) Write(p []byte) (int, error) {
	if !o.isTerminal {
		return o.file.Write(p)
	}
	if _, err := o.file.Write(o.filter.append(nil, p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (o *output) Close() (err error) {
	if text := o.filter.modes.restore(); text != "" {
		_, err = o.file.WriteString(text)
	}
	return err
}
