// Package mcpinstall edits an agent's own settings so that it uses hermbox in place of its shell and its
// file tools. It changes only the values that the agent's description names. Every other byte stays.
package mcpinstall

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/agents"
	"github.com/hermbox/hermbox/internal/textfile"
)

// maxSize is large because Claude Code keeps each project's history beside its servers.
const maxSize = 64 << 20

// A Server says how an agent is to start hermbox.
type Server struct {
	Program string
	Args    []string
	// Variables are the names that it needs from the agent's environment.
	Variables []string
}

// A User is whose settings are changed.
type User struct {
	Home   string
	Getenv func(string) string
	// NoNamespaces is true on a Linux that lets their programs make none.
	NoNamespaces bool
}

// A File is one of an agent's, and what was changed in it.
type File struct {
	Path    string   `json:"path"`
	Changes []Change `json:"changes"`

	content string
}

// Install returns the files that it changed, even after an error. If one cannot be edited, it changes none.
func Install(agent agents.Agent, server Server, user User) (changed []File, _ error) {
	if len(agent.MCP) == 0 {
		return nil, abi.Errorf(abi.NotConfigured, "the description of %s has no mcp", agent.Name).
			WithHint("add that to the profile's %s, or register `hermbox mcp` by hand", agents.FileName)
	}
	var planned []File
	for _, described := range agent.MCP {
		path, err := user.locate(described)
		if err != nil {
			return nil, err
		}
		file, err := plan(path, described, server, user)
		if err != nil {
			return nil, abi.Errorf(abi.Invalid, "%s: %w", path, err).
				WithHint("nothing was changed; correct the file and run this again")
		}
		if len(file.Changes) > 0 {
			planned = append(planned, file)
		}
	}
	for _, file := range planned {
		if err := textfile.Replace(file.Path, file.content); err != nil {
			return changed, fmt.Errorf("writing %s: %w", file.Path, err)
		}
		changed = append(changed, file)
	}
	return changed, nil
}

func (u User) locate(described agents.SettingsFile) (path string, _ error) {
	for _, written := range described.Folders {
		folder := agents.ExpandPath(written, u.Home, u.Getenv)
		if folder == "" {
			continue
		}
		// The agent would look for it in each project.
		if !filepath.IsAbs(folder) {
			return "", abi.Errorf(abi.Invalid, "%s is %s, which is not an absolute path", written, folder)
		}
		for _, name := range described.Names {
			path = filepath.Join(folder, name)
			if _, err := os.Lstat(path); err == nil {
				break
			}
		}
		return path, nil
	}
	return "", abi.Errorf(abi.NotConfigured, "none of %s is set", strings.Join(described.Folders, ", "))
}

func plan(path string, described agents.SettingsFile, server Server, user User) (File, error) {
	content, err := read(path)
	if err != nil {
		return File{}, err
	}
	text, hasMark := strings.CutPrefix(content, "\ufeff")
	d, err := applyDescription(text, described, server, user)
	if err != nil {
		return File{}, err
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&0o200 == 0 && len(d.changes) > 0 {
		return File{}, errors.New("it is read-only")
	}
	if hasMark {
		d.text = "\ufeff" + d.text
	}
	return File{Path: path, Changes: d.changes, content: d.text}, nil
}

func applyDescription(text string, described agents.SettingsFile, server Server, user User) (*document, error) {
	if described.Format == "text" {
		return appendText(text, described.Text), nil
	}
	d, err := newDocument(described.Format, text)
	if err != nil {
		return nil, err
	}
	set, add := wanted(described, server, user, d.values)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if err := d.set(strings.Split(key, "."), set[key]); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(add)) {
		if err := d.add(strings.Split(key, "."), add[key]); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// read returns "" for a file that does not exist.
func read(path string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", errors.New("it is a symbolic link to a file that does not exist")
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", textfile.ErrNotRegular
	case info.Size() > maxSize:
		return "", errors.New("it is larger than the limit of 64 MiB")
	}
	data, err := os.ReadFile(path)
	if err == nil && !utf8.Valid(data) {
		err = errors.New("it is not saved as UTF-8")
	}
	return string(data), err
}

// wanted fills a description in, for a file that has these values.
func wanted(
	described agents.SettingsFile, server Server, user User, values map[string]any,
) (set map[string]any, add map[string][]string) {
	set, add = map[string]any{}, map[string][]string{}
	maps.Copy(set, described.Set)
	if user.NoNamespaces {
		maps.Copy(set, described.WithoutNamespaces.Set)
	}
	for key, value := range set {
		set[key] = server.fillIn(value)
	}
	maps.Copy(add, described.Add)
	if described.VariableList != "" {
		add[described.VariableList] = server.Variables
	}
	for _, name := range server.Variables {
		old, _ := lookUp(values, strings.Split(described.VariableMap+"."+name, ".")) // setting it reports the error
		// One that is not set would arrive empty.
		if described.VariableMap != "" && user.Getenv(name) != "" && old == nil {
			set[described.VariableMap+"."+name] = "$" + name
		}
	}
	return set, add
}

func (s Server) fillIn(value any) any {
	switch value := value.(type) {
	case string:
		if value == "$PROGRAM" {
			return s.Program
		}
	case map[string]any:
		filled := map[string]any{}
		for key, inner := range value {
			filled[key] = s.fillIn(inner)
		}
		return filled
	case []any:
		filled := []any{}
		for _, item := range value {
			if item == "$ARGS" {
				filled = append(filled, anyList(s.Args)...)
			} else {
				filled = append(filled, s.fillIn(item))
			}
		}
		return filled
	}
	return value
}

func anyList(texts []string) []any {
	list := make([]any, len(texts))
	for i, text := range texts {
		list[i] = text
	}
	return list
}
