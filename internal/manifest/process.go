package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/argv"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	maxPrograms  = 4
	maxTemplates = 32
	maxArguments = 64
)

// interpreters run whatever their arguments say, so a template would tell a reviewer
// nothing. The list cannot be complete: the operator must still allow each program.
const interpreters = `sh ash bash rbash csh dash fish ksh mksh nu tcsh yash zsh busybox toybox cmd powershell pwsh
	awk gawk mawk nawk sed bun deno expect go guile java jshell julia lua luajit node nodejs npm npx osascript
	perl php pypy python rscript ruby tclsh uv uvx wish
	chroot chrt doas env find flock ionice make nice nohup nsenter pkexec runuser script setpriv setsid
	stdbuf strace su sudo taskset time timeout unshare watch xargs`

func isInterpreter(program string) bool {
	name := strings.TrimSuffix(strings.ToLower(program), ".exe")
	if version := strings.IndexAny(name, "0123456789"); version > 0 {
		name = strings.TrimRight(name[:version], "-._")
	}
	return slices.Contains(strings.Fields(interpreters), name) || strings.HasPrefix(name, "ld-") || name == "ld.so"
}

// TemplateDefaults returns the default of each setting that a template uses. They are
// part of what runs, so a grant records them with the templates.
func TemplateDefaults(m abi.Manifest) map[string]any {
	defaults := map[string]any{}
	if m.Capabilities.Process == nil {
		return defaults
	}
	for _, arguments := range m.Capabilities.Process.Templates {
		template, _ := argv.Parse(arguments) // the manifest is valid
		for _, name := range template.Placeholders() {
			if setting, ok := m.Settings[name]; ok {
				defaults[name] = setting.Default
			}
		}
	}
	return defaults
}

func checkProcess(m abi.Manifest) error {
	process := m.Capabilities.Process
	switch {
	case process == nil:
		return nil
	case m.Transport != abi.Duplex:
		return errors.New(`the process capability needs transport "duplex"`)
	}
	err := cmp.Or(
		checkPrograms(process.Programs),
		checkInherited(process.Env),
		checkTemplates(m),
		checkWorkspace(m),
		checkReason(process.Reason),
	)
	if err != nil {
		return fmt.Errorf("process: %w", err)
	}
	return nil
}

func checkPrograms(programs []string) error {
	if len(programs) == 0 || len(programs) > maxPrograms {
		return fmt.Errorf("programs must list 1 to %d names", maxPrograms)
	}
	for _, program := range programs {
		switch {
		case program == "" || len(program) > 64 || strings.Trim(program, alphanumerics+"-._") != "" ||
			!strings.Contains(alphanumerics, program[:1]):
			return fmt.Errorf("the program %.80q must be a bare name, to be found in PATH", program)
		case isInterpreter(program):
			return fmt.Errorf("the program %s is a shell or an interpreter, which can run anything", program)
		}
	}
	return nil
}

func checkInherited(names []string) error {
	for _, name := range names {
		switch {
		case !isVariableName(name):
			return fmt.Errorf("env: %.80q is not a variable's name", name)
		case credential.IsName(name):
			return fmt.Errorf("env cannot name %s, which is a credential", name)
		}
	}
	return nil
}

func checkTemplates(m abi.Manifest) error {
	templates := m.Capabilities.Process.Templates
	if len(templates) > maxTemplates {
		return fmt.Errorf("there are more than %d templates", maxTemplates)
	}
	runsCommands := false
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		if err := backend.CheckName(name); err != nil {
			return fmt.Errorf("templates: %w", err)
		}
		if len(templates[name]) > maxArguments {
			return fmt.Errorf("templates.%s has more than %d arguments", name, maxArguments)
		}
		template, err := argv.Parse(templates[name])
		err = cmp.Or(checkText("an argument", templates[name]...), err, checkPlaceholders(m, template))
		if err != nil {
			return fmt.Errorf("templates.%s: %w", name, err)
		}
		runsCommands = runsCommands || template.TakesCommand
	}
	if !runsCommands {
		return errors.New("no template ends in {command}")
	}
	return nil
}

func checkPlaceholders(m abi.Manifest, template argv.Template) error {
	for _, name := range template.Placeholders() {
		setting, isSetting := m.Settings[name]
		switch {
		case isSetting && argv.IsBuiltin(name):
			return fmt.Errorf("{%s} is the host's, so no setting can have that name", name)
		case !isSetting && !argv.IsBuiltin(name) && name != argv.Workspace:
			return fmt.Errorf("{%.80s} is neither a setting nor one of the host's placeholders", name)
		case setting.Type == "map":
			return fmt.Errorf("{%s} is a map, which cannot be an argument", name)
		}
	}
	return nil
}
