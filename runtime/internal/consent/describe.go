package consent

import (
	"fmt"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// Describe says in words when a command asks. The target may be the zero value, if it cannot be found.
func Describe(p *policy.Policy, flags abi.Flags, t sandbox.Target) string {
	rules := p.Approval(flags, nil)
	words := "dangerous commands ask"
	switch {
	case rules.SkipGuards:
		words = "nothing asks, because the sandbox is isolated"
	case rules.Off:
		words = "off, though hardline commands are blocked"
	case isRelaxed(t):
		words = "dangerous commands ask only if they reach outside the jail or destroy what no checkpoint holds"
		if jail := jailOf(t); jail.Open || jail.SharesProcesses {
			words += ", and in this jail any code may reach outside"
		}
	}
	return fmt.Sprintf("%s; %d deny rules", words, len(rules.Deny))
}

func isRelaxed(t sandbox.Target) bool {
	return t.Location == sandbox.Jail && t.Policy.Settings.Checkpoints.On &&
		!t.Policy.Approval(t.Flags, nil).AskEverywhere
}

// Advice returns a line that tells a model which commands need a person, or "" if none do.
func Advice(t sandbox.Target) string {
	switch rules := t.Policy.Approval(t.Flags, nil); {
	case rules.SkipGuards || rules.Off:
		return ""
	case !isRelaxed(t):
		return "Dangerous commands, such as rm -r and git reset --hard, need the user's approval.\n"
	}
	text := "The user must approve what a checkpoint cannot undo, such as git push --force, " +
		"or deleting in an ignored folder that is not a build's output."
	if jail := jailOf(t); jail.Open || jail.SharesProcesses {
		text += " The same goes for eval, and for inline code that deletes files or starts programs."
	}
	return text + "\n"
}
