package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// Environment returns the variables that a command is given: on this machine all of them, and
// elsewhere what is added to the sandbox's own. refused explains each that the operator asked for
// and does not get.
func (t Target) Environment() (env, refused []string) {
	known := t.Policy.Secrets
	if t.Location == Unconfined {
		return known.Environ(secrets.Audience{Inherit: true})
	}
	forwarded, refused := known.Environ(secrets.Audience{Forward: t.Plan.Forward, Exposed: t.CarriedByPlugin()})

	configured := t.Plan.Env
	if t.Location == Jail {
		var notGiven []string
		env, notGiven = t.jailEnvironment()
		refused = append(refused, notGiven...)
		configured, _ = t.Policy.BackendSetting(t.Backend.Manifest(), manifest.ConfinedEnv).(map[string]string)
	}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		if known.HoldsWithheld(configured[name]) {
			refused = append(refused, name+" is not set: its configured value holds a secret; "+
				"forward that with terminal.env_passthrough")
		} else {
			env = append(env, name+"="+configured[name])
		}
	}
	return lastWins(append(env, forwarded...)), refused
}

// CommandEnvironment is [Target.Environment] for a session in that state. What is refused gets
// a notice with the session's first command; doctor goes on saying so.
func (l *Lease) CommandEnvironment(state shell.State) []string {
	env, refused := l.target.Environment()
	if state.Dir == "" {
		l.Notices.Add(refused...)
	}
	return env
}

// SystemEnvironment is for hermbox's own shells, which move files and look after jobs. It depends
// on no setting and finds only the system's tools, so that nothing an agent made can stand in for one.
func (t Target) SystemEnvironment() []string {
	if !t.Location.OnThisMachine() {
		return nil
	}
	return []string{"PATH=" + shell.SystemPath, "HOME=" + t.Paths().Home}
}

// JobEnvironment is [Target.SystemEnvironment] with the directory that jobs' files go in.
func (t Target) JobEnvironment() []string {
	if !t.Location.OnThisMachine() {
		return nil
	}
	return append(t.SystemEnvironment(), "TMPDIR="+t.Paths().Temp)
}

// withheldFromProgram explains each variable that a plugin's program asks for and is not given.
func (t Target) withheldFromProgram() (notices []string) {
	process := t.Backend.Manifest().Capabilities.Process
	if process == nil {
		return nil
	}
	for _, name := range process.Env {
		if value := t.Policy.Getenv(name); value != "" && t.Policy.HoldsSecret(name, value) {
			notices = append(notices, fmt.Sprintf(
				"%s is not given to %s: it holds a secret; set it in that program's own configuration",
				name, strings.Join(process.Programs, " or ")))
		}
	}
	return notices
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

func lastWins(env []string) []string {
	byName := map[string]string{}
	for _, entry := range env {
		byName[nameOf(entry)] = entry
	}
	return slices.Sorted(maps.Values(byName))
}
