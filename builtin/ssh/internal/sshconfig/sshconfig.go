// Package sshconfig reads what an OpenSSH client configuration says of one host.
//
// It takes the home directory from its caller and runs nothing. A Match block that it
// cannot decide spoils only the options in that block.
package sshconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A Query names the host to look up.
type Query struct {
	Alias string
	// User is the remote user, if that has been chosen already.
	User            string
	LocalUser, Home string
}

// An Option is one line that applies to the host.
type Option struct {
	// Name is in lower case.
	Name string
	// Text is the rest of the line as written, and Words the same without quotes or comment.
	Text  string
	Words []string
	// Origin is the file and line.
	Origin string
	// Undecided names the Match criterion, if any, on which it depends whether the line applies.
	Undecided string
}

// Options are in the order of the file. For most names, the first counts.
type Options []Option

// First returns the first word of the first option with a name, or "".
func (o Options) First(name string) string {
	if i := slices.IndexFunc(o, func(option Option) bool { return option.Name == name }); i >= 0 {
		return o[i].Words[0]
	}
	return ""
}

// Read returns the options that a file gives a host. A missing file gives none.
func Read(file string, query Query) (Options, error) {
	r := reader{Query: query}
	err := r.read(file, "")
	return r.options, err
}

type reader struct {
	Query
	options Options
	files   int
}

// maxFiles also ends a loop of Include lines.
const maxFiles = 1000

func (r *reader) read(file, outerDoubt string) error {
	if r.files++; r.files > maxFiles {
		return fmt.Errorf("%s: Include loops, or names more than %d files", file, maxFiles)
	}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// It can name commands to run. On Windows every file has this mode.
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o002 != 0 && os.Getuid() >= 0 {
		return fmt.Errorf("%s can be written by every user", file)
	}
	active, doubt := true, ""
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		option, err := parseLine(line)
		option.Origin, option.Undecided = fmt.Sprintf("%s:%d", file, i+1), cmp.Or(outerDoubt, doubt)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", option.Origin, err)
		case option.Name == "host":
			active, doubt = matches(option.Words, r.Alias), ""
		case option.Name == "match":
			active, doubt = r.match(option.Words)
		case option.Name == "" || !active:
		case option.Name == "include":
			if err := r.include(option); err != nil {
				return err
			}
		default:
			r.options = append(r.options, option)
		}
	}
	return nil
}

func (r *reader) include(option Option) error {
	for _, pattern := range option.Words {
		if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
			pattern = filepath.Join(r.Home, rest)
		} else if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(r.Home, ".ssh", pattern)
		}
		files, err := filepath.Glob(pattern)
		if err != nil {
			return fmt.Errorf("%s: %w", option.Origin, err)
		}
		for _, file := range files {
			if info, err := os.Stat(file); err == nil && info.IsDir() {
				continue
			}
			if err := r.read(file, option.Undecided); err != nil {
				return err
			}
		}
	}
	return nil
}

// match reports whether a Match block may apply, and what leaves that in doubt.
func (r *reader) match(words []string) (possible bool, doubt string) {
	subjects := map[string]string{
		"host":         strings.ToLower(strings.ReplaceAll(cmp.Or(r.options.First("hostname"), "%h"), "%h", r.Alias)),
		"originalhost": r.Alias,
		"user":         cmp.Or(r.User, r.options.First("user"), r.LocalUser),
		"localuser":    r.LocalUser,
	}
	for len(words) > 0 {
		criterion, negated := strings.CutPrefix(strings.ToLower(words[0]), "!")
		criterion, patterns, joined := strings.Cut(criterion, "=")
		words = words[1:]
		if bare := criterion == "all" || criterion == "final" || criterion == "canonical"; !bare && !joined && len(words) > 0 {
			patterns, words = words[0], words[1:]
		}
		subject, known := subjects[criterion]
		switch {
		case criterion == "all" && negated, known && matches(strings.Split(patterns, ","), subject) == negated:
			return false, ""
		case criterion != "all" && !known:
			doubt = criterion
		}
	}
	return true, doubt
}

// matches reports whether one of the patterns matches, and none that starts with ! does.
func matches(patterns []string, subject string) (matched bool) {
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		// Only * and ? are special, and a pattern with nothing else is well formed.
		if ok, _ := path.Match(strings.ReplaceAll(strings.ReplaceAll(pattern, `\`, `\\`), "[", `\[`), subject); ok && negated {
			return false
		} else if ok {
			matched = true
		}
	}
	return matched
}

// parseLine returns an option with no name for a blank line or a comment.
func parseLine(line string) (option Option, err error) {
	if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
		return Option{}, nil
	}
	end := strings.IndexAny(line+" ", " \t=")
	option.Name = strings.ToLower(line[:end])
	option.Text = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line[end:]), "="))
	if option.Words, err = split(option.Text); err == nil && len(option.Words) == 0 {
		err = fmt.Errorf("%.40s has no value", line[:end])
	}
	return option, err
}

func split(text string) (words []string, _ error) {
	for text = strings.TrimLeft(text, " \t"); text != "" && text[0] != '#'; text = strings.TrimLeft(text, " \t") {
		var word strings.Builder
		var quote byte
		for ; text != "" && (quote != 0 || text[0] != ' ' && text[0] != '\t'); text = text[1:] {
			switch c := text[0]; {
			case c == '\\' && len(text) > 1 && (strings.ContainsAny(text[1:2], `\"'`) || quote == 0 && text[1] == ' '):
				text = text[1:]
				word.WriteByte(text[0])
			case quote == 0 && (c == '"' || c == '\''):
				quote = c
			case quote != 0 && c == quote:
				quote = 0
			default:
				word.WriteByte(c)
			}
		}
		if quote != 0 {
			return nil, errors.New("a quotation is not closed")
		}
		words = append(words, word.String())
	}
	return words, nil
}
