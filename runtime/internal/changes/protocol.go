package changes

import (
	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/protect"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/store"
)

// Requests and replies travel as gob, since paths are bytes. Their version ends the socket's
// name, so that a program never talks to a recorder that speaks another.
const socketSuffix = ".1"

type verb int

const (
	// sayBegin takes a checkpoint, and counts the request's writer as at work until sayEnd comes on the
	// same connection, or that closes.
	sayBegin verb = iota
	sayEnd
	// sayLook takes a checkpoint if a job has ended. It brings no setup.
	sayLook
	// sayCover takes one and tells what it leaves out. sayScan also looks for changes that caused no event.
	sayCover
	sayScan
)

type request struct {
	Verb   verb
	Setup  setup
	Writer writer
}

// A setup is all that a recorder is told of the configuration.
type setup struct {
	Store  string
	Limits checkpoint.Limits
	// Roots are the workspace, and then its repository if that lies elsewhere.
	Roots  []string
	Hidden []string
	Jails  protect.Store
}

// A sandboxRef finds a sandbox's record, in whichever profile.
type sandboxRef struct {
	Store  store.Store
	ID     string
	Jailed bool
	// Profile tells apart sessions of one name. It is empty for the main profile.
	Profile string
}

type reply struct {
	// Working is set in the replies that come each second until the last one.
	Working  bool
	Progress checkpoint.Progress

	// Watching is false if each checkpoint scans the tree.
	Watching bool
	Changed  Changed
	LeftOut  []checkpoint.Omission
	Notices  []string
	Kind     abi.Kind
	// Error is why no checkpoint could be taken.
	Error, Hint string
}

func (r reply) err() error {
	if r.Error == "" {
		return nil
	}
	return &abi.Error{Kind: r.Kind, Message: r.Error, Hint: r.Hint}
}
