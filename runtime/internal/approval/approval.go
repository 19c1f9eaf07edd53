// Package approval decides whether a shell command runs, needs a yes, or is
// refused. It reads the command's syntax tree; it runs nothing, opens no file
// and prompts nobody.
//
// It catches accidents and is not a sandbox: it does not know the contents of
// scripts, and of the files it knows only what its [Policy] tells it.
//
// While there are deny rules, text that cannot be examined might hide a match. It asks even on an isolated backend
// or with approval off, unless the allowlist names it exactly, and is denied if it is past a limit on size or
// nesting.
//
// A jail with a checkpoint asks only about what would be lost for good, or would reach outside. A target that is
// unknown asks only if the workspace holds something that could be lost. More reaches outside if the jail has:
//
//   - a writable folder outside the workspace: dangerous commands there;
//   - credentials: text that nobody has seen;
//   - a port of localhost: http-delete to it;
//   - a socket of the host: inline-code, new-program, service, stop-agent, sudo, and what cannot be examined;
//   - the whole network: all of the last three;
//   - no namespaces: unseen text, kills, services, sudo, and changes of mode outside the workspace.
//
// Keys that are typed to a job are judged by what has the keyboard. For a shell, or what may hide one (ssh, tmux,
// sudo), that is every line, and one that was completed, recalled or edited with unknown keys asks. For a known
// editor or REPL it is only what plainly runs a command. For any other program it is a line that is dangerous when
// read as bash. Not seen are a shell's bindings and earlier aliases, a shell under an editor's name, a line that
// follows the key which ends a program, and keys that a command writes to the terminal itself.
package approval

import (
	"fmt"
	"slices"
	"strings"
)

// A Decision is the answer for one command. The zero value denies.
type Decision int

// The decisions, strictest first.
const (
	Deny Decision = iota
	Ask
	Allow
)

func (d Decision) String() string { return [...]string{"deny", "ask", "allow"}[d] }

// A Verdict is a decision with its grounds.
type Verdict struct {
	Decision Decision
	Reason   string   // for people; it may name a file, but never quotes the command
	Rules    []string // stable ids of the categories that matched, strictest first
}

// A Policy holds the approval settings for one backend.
type Policy struct {
	Deny       []string // approvals.deny
	Allowlist  []string // command_allowlist; see [AllowlistEntry]
	Off        bool     // approvals.mode is off
	SkipGuards bool     // the backend's skip_container_guards is in effect
	Home       string   // what ~ and $HOME stand for, if known
	Protected  []string // hermbox's profile and managed directories, absolute
	// PathsKnown says that the command's paths are certain, so a project's config.yaml cannot be a profile's.
	PathsKnown bool
	// Program says that the command is handed a terminal, where it may run any others.
	Program bool

	Shell Shell
	// Jail is nil unless the command runs in a jail that takes checkpoints.
	Jail *Jail
	// AskEverywhere keeps the rules in force in that jail too.
	AskEverywhere bool
}

// A Shell is what is known of the one that a command starts in. The zero value knows nothing.
type Shell struct {
	// Dir is absolute.
	Dir string
	// NoInput says that standard input is empty.
	NoInput bool
	// DotGlob says that shopt's option of that name is set.
	DotGlob bool
	// Variable looks one up, and Exists says whether an absolute path does.
	Variable func(name string) (Variable, bool)
	Exists   func(path string) bool
	// Definitions is the output of declare -f and alias -p.
	Definitions string
}

const listed = "the command is in command_allowlist"

// IsByAllowlist reports whether the allowlist let a command pass that matched a rule.
func (v Verdict) IsByAllowlist() bool { return v.Reason == listed && len(v.Rules) > 0 }

// IsOnlyDoubt reports whether all the rules that matched are for what could not be examined.
func (v Verdict) IsOnlyDoubt() bool {
	for _, rule := range rules {
		if rule.class != classUnseen && rule.class != classLost && slices.Contains(v.Rules, rule.id) {
			return false
		}
	}
	return true
}

// Check decides about command, which is bash text.
func (p Policy) Check(command string) Verdict {
	const isolated = "the backend is isolated, so only approvals.deny applies"
	if p.SkipGuards && len(p.Deny) == 0 {
		return Verdict{Decision: Allow, Reason: isolated}
	}

	c := newChecker(p)
	c.examine(command)
	c.flagIf(p.Program && len(p.Deny) > 0, ruleProgram)
	verdict := func(decision Decision, reason string) Verdict {
		return Verdict{decision, reason, c.ids()}
	}
	hardline, unseen := c.reasons(classHardline), c.reasons(classUnseen)
	// A deny rule cannot be turned off, so neither can doubt about one.
	doubt := len(p.Deny) > 0 && unseen != ""

	switch {
	case c.found[ruleDeny]:
		return verdict(Deny, fmt.Sprintf("the command matches %q in approvals.deny", c.deniedBy))
	case doubt && c.found[ruleTooComplex]:
		return verdict(Deny, "approvals.deny cannot be checked: the command "+unseen)
	case hardline != "" && !p.SkipGuards:
		return verdict(Deny, "the command "+hardline+", which is never allowed")
	case p.SkipGuards && !doubt:
		return verdict(Allow, isolated)
	case p.Off && !doubt:
		return verdict(Allow, "approvals.mode is off")
	case p.listsExactly(command), !doubt && p.listsByGlob(c.sole):
		return verdict(Allow, listed)
	case doubt && (p.Off || p.SkipGuards):
		return verdict(Ask, "approvals.deny cannot be checked: the command "+unseen)
	}

	relaxed := p.Jail != nil && c.applyJail(!doubt && !p.AskEverywhere)
	switch {
	case len(c.ids()) > 0:
		return verdict(Ask, "the command "+c.reasons(classDangerous, classUnseen, classLost))
	case relaxed:
		return verdict(Allow, "the command stays in the jail, and what it destroys can be restored or rebuilt")
	}
	return verdict(Allow, "no rule matches")
}

func (c *checker) ids() []string {
	var ids []string
	for r, found := range c.found {
		if found {
			ids = append(ids, rules[r].id)
		}
	}
	return ids
}

func (c *checker) reasons(classes ...class) string {
	var reasons []string
	for r, found := range c.found {
		if found && slices.Contains(classes, rules[r].class) {
			reasons = append(reasons, c.reason(rule(r)))
		}
	}
	return strings.Join(reasons, " and ")
}
