package sshconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/paths"
)

// Files are the texts that an answer rests on. They tell when it is out of date, and what
// `ssh -G` does not: how a value was spelled, and whether a default was somebody's choice.
type Files struct {
	texts map[string]string // by path; empty for a missing file
	// included is what each pattern of an Include matched.
	included map[string][]string
	// written is the text after each option's name, whichever host it is for.
	written   map[string][]string
	variables []string
}

func (f *Files) add(path, home string) error {
	if _, known := f.texts[path]; known {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// It can name commands to run, and ssh does not check a file that it is told to read.
	// On Windows every file has this mode.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o002 != 0 && os.Getuid() >= 0 {
		return fmt.Errorf("%s can be written by every user", path)
	}
	if f.texts == nil {
		f.texts, f.included, f.written = map[string]string{}, map[string][]string{}, map[string][]string{}
	}
	f.texts[path] = string(text)
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		end := strings.IndexAny(line+" ", " \t=")
		name, value := strings.ToLower(line[:end]), strings.TrimLeft(line[end:], " \t=")
		f.written[name] = append(f.written[name], value)
		for _, found := range variable().FindAllStringSubmatch(value, -1) {
			f.variables = append(f.variables, found[1])
		}
	}
	for _, pattern := range f.Words("include") {
		if !filepath.IsAbs(pattern) {
			rest, inHome := paths.CutHome(pattern)
			if !inHome || rest == "" {
				rest = filepath.Join(".ssh", pattern)
			}
			pattern = filepath.Join(home, rest)
		}
		if _, known := f.included[pattern]; !known {
			f.included[pattern], _ = filepath.Glob(pattern) // ssh judges the pattern
		}
	}
	return nil
}

func (f *Files) hasOptions() bool { return len(f.written) > 0 }

// Changed reports whether a file has another text, or an Include matches other files.
func (f *Files) Changed() bool {
	for path, text := range f.texts {
		if now, _ := os.ReadFile(path); string(now) != text { // the reason shows when it is read again
			return true
		}
	}
	for pattern, matched := range f.included {
		if now, _ := filepath.Glob(pattern); !slices.Equal(now, matched) {
			return true
		}
	}
	return false
}

// Compiling is put off, since most runs use another backend.
var (
	word     = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`#.*|(?:"[^"]*"|'[^']*'|\\ |\S)+`) })
	variable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`) })
)

var unquote = strings.NewReplacer(`"`, "", `'`, "", `\ `, " ")

// Words returns the words that the files give an option, for any host.
func (f *Files) Words(name string) (words []string) {
	for _, value := range f.written[name] {
		for _, found := range word().FindAllString(value, -1) {
			if found[0] != '#' {
				words = append(words, unquote.Replace(found))
			}
		}
	}
	return words
}

// HasValue reports whether the files give an option one of these values, for any host.
func (f *Files) HasValue(name string, values ...string) bool {
	return slices.ContainsFunc(f.Words(name), func(word string) bool {
		return slices.Contains(values, strings.ToLower(word))
	})
}

// Variables returns the names that follow a $ in any option.
func (f *Files) Variables() []string { return f.variables }
