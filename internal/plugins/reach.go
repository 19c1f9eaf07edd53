package plugins

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/argv"
	"github.com/hermbox/hermbox/internal/manifest"
)

// This file says in sentences what a plugin gets without asking for it in its manifest.

func abilities(m abi.Manifest) []string {
	can := []string{
		"put its own text in notices, errors and health checks, which you and the agent read",
		"keep some state for each sandbox in the profile, in clear",
	}
	if m.Capabilities.Confined == nil && m.Capabilities.Process == nil {
		can = append(can, "change a command, and report any output and exit code for it")
	}
	if manifest.MountsWorkspace(m) {
		can = append(can, "mount your project, so that its program and commands read and change the real files, "+
			"git's hooks among them")
	}
	return can
}

// replies says how much a plugin reads of what its service returns, and whether it reads any reply whole.
func replies(m abi.Manifest) (sentences []string, whole bool) {
	for _, origin := range manifest.Origins(m) {
		where := cmp.Or(origin.URL, m.Key(origin.Setting))
		sentence := "it can read the tokens that its service returns from " + where + ", but for its own credential"
		if len(origin.Secrets) > 0 {
			sentence = fmt.Sprintf("it cannot read %s in replies from %s to the routes that name them, "+
				"but can read any other token", strings.Join(origin.Secrets, " or "), where)
		} else {
			whole = true
		}
		if !slices.Contains(sentences, sentence) {
			sentences = append(sentences, sentence)
		}
	}
	if process := m.Capabilities.Process; process != nil {
		for _, arguments := range process.Templates {
			template, _ := argv.Parse(arguments) // the manifest is valid
			if !template.TakesCommand {
				return []string{"it can read the tokens that its program prints, but for your known secrets"}, true
			}
		}
	}
	if sentences == nil {
		return []string{"it reads no reply of a service or a program"}, false
	}
	return sentences, whole
}

func receives(m abi.Manifest) []string {
	data := []string{"the sandbox's id, and whether it is persistent"}
	if len(m.Settings) > 0 {
		var keys []string
		for _, name := range slices.Sorted(maps.Keys(m.Settings)) {
			key := m.Key(name)
			if variable := m.Settings[name].Env; variable != "" {
				key += " (or $" + variable + ")"
			}
			keys = append(keys, key)
		}
		data = append(data, "the values of "+strings.Join(keys, ", "))
	}
	if manifest.MountsWorkspace(m) {
		data = append(data, "the project's path")
	}
	if m.Flags.IsContainer {
		data = append(data, "the limits on processors, memory and disk")
	}
	switch {
	case m.Capabilities.Confined != nil:
		return append(data, "each command's exit code, but neither its text nor its output")
	case m.Capabilities.Process != nil:
		return append(data, "each command's exit code, but neither its text nor its output",
			"the output of templates that run no command")
	}
	data = append(data,
		"every command, with its input, its output and the session's directory and variables",
		"variables in terminal.env_passthrough that are not secret",
		"files that are put into the sandbox or fetched from it")
	if m.Flags.CachePathBase != "" {
		data = append(data, "the profile's cached files and skills, which are copied to "+m.Flags.CachePathBase)
	}
	return data
}
