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
		words = "dangerous commands ask only if they reach outside the jail or destroy what undo may not bring back"
		if outside := alsoOutside(t); outside != "" {
			words += ", and here " + outside + " may reach outside"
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
	if outside := alsoOutside(t); outside != "" {
		text += " Here " + outside + " may reach outside, and can need approval too."
	}
	return text + "\n"
}

// alsoOutside names what a jail does not contain, although the usual one does.
func alsoOutside(t sandbox.Target) string {
	switch jail := jailOf(t); {
	case jail.SharesProcesses && jail.Open:
		return "kill -9, pkill, eval and inline code"
	case jail.SharesProcesses:
		return "kill -9, pkill and eval"
	case jail.Open:
		return "eval and inline code"
	}
	return ""
}
