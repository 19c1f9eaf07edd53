package approval

import (
	"fmt"
	"slices"
)

// A Jail describes a sandbox on this machine whose workspace has checkpoints.
type Jail struct {
	// SharesProcesses says that commands may be able to signal the user's processes.
	SharesProcesses bool
	// SharesLoopback says that some port of localhost is this machine's.
	SharesLoopback bool
	// Open says that any code can act outside: through the whole network, or a socket of the host's.
	Open bool
	// HasCredentials says that requests to some host are made with the user's rights.
	HasCredentials bool
	// Files is called at most once. It reports false if there is no checkpoint after all.
	Files func() (Files, bool)
}

// Files knows what a jail's checkpoint holds.
type Files interface {
	// Lost names something that a loss would take and that can be neither restored nor rebuilt, or
	// returns "".
	Lost(Loss) string
}

// A Loss is a command's effect on the files at one path.
type Loss struct {
	Kind LossKind
	// Path is absolute, as commands know it. It may hold globs.
	Path string
	// Follow says that a link at the end of the path is followed.
	Follow bool
	// Names, if there are any, are globs: only what one of them names is taken, with all beneath it.
	// Except is the reverse.
	Names, Except []string
	// Source and Target are the other ends of a copy or a move. Source may hold globs.
	Source, Target string
	// Dangerous says that a rule matches the command, so that it would ask on any other backend.
	Dangerous bool
	// Reverted says that edits were discarded just before, so git may no longer ignore what it does now.
	Reverted bool
}

// A LossKind says how much of a path is affected.
type LossKind int

// The kinds of loss.
const (
	LoseFile      LossKind = iota // a file is deleted or overwritten, and a folder is left alone
	LoseTree                      // all at and beneath the path is deleted
	LoseToCopy                    // Source takes the path's place, or that of its namesake in a folder
	LoseByMove                    // the path is moved to Target
	LoseEdits                     // version control discards what it does not ignore
	LoseAllEdits                  // it does so in the whole checkout that the path is in
	LoseUntracked                 // git deletes what it neither tracks nor ignores
	LoseHistory                   // the repository forgets commits
	LoseSettings                  // the path is added to, or its mode or owner changes
)

// contains reports whether the commands that a rule matches have no effect but on the jail's files.
func (j *Jail) contains(r rule) bool {
	closed := !j.Open && !j.SharesProcesses
	switch r {
	case ruleRecursiveDelete, ruleAbsoluteDelete, ruleBulkDelete, ruleRawWrite, rulePermissions, ruleSensitiveWrite,
		ruleSQL, ruleGit, ruleVersionControl, ruleForceKill, ruleInvisible:
		return true
	case ruleKillByPattern:
		return !j.SharesProcesses
	case ruleHTTPDelete:
		return !j.SharesLoopback
	case ruleInlineCode, ruleNewProgram, ruleUnknownProgram:
		return !j.Open
	case ruleService, ruleStopAgent, ruleSudo:
		return closed
	case ruleUnknownScript, ruleUnparsable:
		return closed && !j.HasCredentials
	}
	return false
}

// sharesProcesses reports whether the command is in a jail from which a signal may get out.
func (c *checker) sharesProcesses() bool { return c.jail != nil && c.jail.SharesProcesses }

// runUnseen is for a match of r that is no better known than an unknown script.
func (c *checker) runUnseen(r rule) {
	c.flag(r)
	c.flagOutsideIf(c.jail != nil && !c.jail.contains(ruleUnknownScript), r)
	c.loseAnything()
}

// applyJail adds the rule for what would be lost for good. If relax is set, it takes away the rules
// whose commands stay inside, and reports whether there were any.
func (c *checker) applyJail(relax bool) (relaxed bool) {
	kept := c.found
	for r, found := range c.found {
		kept[r] = found && (!relax || !c.jail.contains(rule(r)) || c.escapes[r])
	}
	if len(c.losses) == 0 && kept == c.found {
		return false
	}
	files, ok := c.jail.Files()
	if !ok {
		return false
	}
	for _, loss := range c.losses {
		if c.lost = files.Lost(loss); c.lost != "" {
			c.found[ruleIrreversible] = true
			return false
		}
	}
	if slices.Contains(kept[:], true) {
		kept[ruleInvisible] = c.found[ruleInvisible] // it matters to whoever reads the question
	}
	relaxed, c.found = kept != c.found, kept
	return relaxed
}

func (c *checker) reason(r rule) string {
	if r == ruleIrreversible {
		return fmt.Sprintf(rules[r].reason, c.lost)
	}
	return rules[r].reason
}
