// Package consent gets a person's yes to what policy does not allow by itself: a dangerous command, a
// write, or a host. It asks through the caller, or else lets the question wait in the profile's queue. It logs
// each decision, and remembers an answer for as long as that says.
//
// Policy is read again after an answer, and the question is put again if the command would now run elsewhere, match
// another rule or lose something else. Nobody is asked if a mask would hide spaces or shell syntax, since the
// person could not see what runs.
package consent

import (
	"context"
	"errors"
	"sync"

	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// An Answer is a person's reply. Any other value is a no.
type Answer int

// The answers.
const (
	Deny Answer = iota
	Once
	ForSession
	Always
)

func (a Answer) isYes() bool { return a == Once || a == ForSession || a == Always }

// decision returns an answer in the log's words.
func (a Answer) decision() string {
	if !a.isYes() {
		return "denied by the user"
	}
	return "approved " + map[Answer]string{Once: "once", ForSession: "for the session", Always: "always"}[a]
}

// A Question is about a command, or if Host is set, about a host that the command wants.
type Question struct {
	// Command may hold secrets.
	Command, Host string
	Verdict       approval.Verdict
	CanRemember   bool
}

// An Asker puts a question about a target to a person.
type Asker func(context.Context, sandbox.Target, Question) (Answer, error)

// A Caller has the ways in which one call can get a yes.
type Caller struct {
	// Approved is a yes given beforehand.
	Approved bool
	// Ask is nil if there is nobody to ask.
	Ask Asker
	// Coverage says what the call's checkpoint holds, if it has one. It may be nil, and is called only
	// if the verdict depends on it.
	Coverage func() (Coverage, bool)
}

// Coverage is what a checkpoint can bring back, in paths of this machine.
type Coverage struct {
	// Roots are the directories that it holds.
	Roots []string
	// LeftOut is what lies below them and is not held. Unignored is the part of it that git does not ignore.
	LeftOut, Unignored []string
}

// ErrUnanswered marks a refusal that nobody said yes or no to.
var ErrUnanswered = errors.New("approval is needed")

// ErrNobodyToAsk is matched by an [Asker]'s error if no person saw the question, which may then wait.
var ErrNobodyToAsk = errors.New("there is nobody to ask")

// A Manager asks on behalf of one profile. It is safe for concurrent use.
type Manager struct {
	Policies  *policy.Loader
	Sandboxes *sandbox.Manager

	refusedHosts sync.Map // has each sessionHost that a person lately refused
}
