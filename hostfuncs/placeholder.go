package hostfuncs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/argv"
	"github.com/hermbox/hermbox/internal/idle"
	"github.com/hermbox/hermbox/internal/paths"
)

// fill returns a template's arguments and input. Nothing in them comes from the running plugin.
func (s Scope) fill(template argv.Template) ([]string, []byte, error) {
	values := map[string][]string{}
	for _, name := range template.Placeholders() {
		value, err := s.placeholder(name)
		if err != nil {
			return nil, nil, err
		}
		values[name] = words(value)
	}
	arguments, err := template.Fill(values)
	input, inputErr := template.Input(values)
	err = cmp.Or(err, inputErr)
	wrong, ok := errors.AsType[*argv.ValueError](err)
	if ok && !argv.IsBuiltin(wrong.Placeholder) && !s.isWorkspace(wrong.Placeholder) {
		return nil, nil, abi.Errorf(abi.NotConfigured, "%s %s", s.key(wrong.Placeholder), wrong.Problem).
			WithHint("change it with `hermbox config set`")
	}
	return arguments, input, err
}

func (s Scope) isWorkspace(name string) bool {
	_, isSetting := s.Manifest.Settings[name]
	return name == argv.Workspace && !isSetting
}

func (s Scope) placeholder(name string) (any, error) {
	if s.isWorkspace(name) {
		return s.workspace()
	}
	resources := cmp.Or(s.Sandbox.Resources, &abi.Resources{})
	switch name {
	case argv.Sandbox:
		return s.Sandbox.ID, nil
	case argv.Volume:
		if !s.Sandbox.Persistent {
			return nil, nil
		}
		return s.Sandbox.ID, nil
	case argv.IdleWatch:
		return idle.Watch(s.Sandbox.IdleSeconds), nil
	case argv.CPU:
		return limit(resources.CPU), nil
	case argv.MemoryMB:
		return limit(resources.MemoryMB), nil
	case argv.DiskMB:
		return limit(resources.DiskMB), nil
	}
	subdirectory, isDir := argv.Subdirectory(name)
	if !isDir {
		return s.Sandbox.Settings[name], nil
	}
	if s.Sandbox.Dir == "" {
		return nil, abi.Errorf(abi.Invalid, "there is no {dir} without a sandbox")
	}
	// The sandbox's directory also holds the host's own records.
	dir := filepath.Join(s.Sandbox.Dir, "files", subdirectory)
	return dir, os.MkdirAll(dir, 0o700)
}

// workspace is only for a sandbox, whose mounts the runtime has checked. The path had no link then.
func (s Scope) workspace() (string, error) {
	root := s.Sandbox.Workspace
	if s.Sandbox.Dir == "" {
		return "", abi.Errorf(abi.Invalid, "there is no {workspace} without a sandbox")
	}
	if root != "" && paths.Resolve(root) != root {
		return "", abi.Errorf(abi.Denied, "the workspace %s now leads through a link, to %s", root, paths.Resolve(root)).
			WithHint("remove the link")
	}
	return root, nil
}

// limit gives no value for no limit.
func limit[N int | float64](n N) any {
	if n == 0 {
		return nil
	}
	return n
}

func words(value any) []string {
	switch value := value.(type) {
	case nil:
		return nil
	case []string:
		return value
	case float64:
		return []string{strconv.FormatFloat(value, 'f', -1, 64)}
	case string:
		if value == "" {
			return nil
		}
	}
	return []string{fmt.Sprint(value)}
}
