package gateway

import (
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
)

// A client sends a [Request] as JSON, then an answer to each question, and closes its side when the command
// has ended. The gateway sends events: one when the request is in force, its questions, and the notices.

// A Request is what a command brings to its sandbox's gateway.
type Request struct {
	Rules egress.Rules
	// Closed is true if an administrator has the last word, so that no answer adds to Rules.
	Closed bool
	// Credentials are by variable. One that is missing is not sent.
	Credentials map[string]egress.Credential
	// AuthorityKey signs the certificates of the hosts that have a credential.
	AuthorityKey []byte
	Outbound     egress.Outbound

	// LogDir is where decisions are logged, under Backend, Session and Origin.
	LogDir, Backend, Session string
	Origin                   logfile.Origin
	// CanAsk is set by [Attach].
	CanAsk bool

	// Withdrawn is set by [Withdraw]. Only a command brings rules again.
	Withdrawn bool `json:",omitempty"`

	// Added or Removed makes a request that is no command's, and has nothing else: the rules in force gain
	// or lose these entries.
	Added, Removed []egress.Rule `json:",omitempty"`
}

// An Answer is a person's word on a name that is not listed.
type Answer int

// The answers. Once and Keep allow ports 80 and 443.
const (
	Deny    Answer = iota
	Once           // until the command ends
	Keep           // until then, and on until another command brings its rules
	Unasked        // a no for this lookup, after which the name may be asked about again
)

type event struct {
	Error   string   `json:",omitempty"` // why the request is not in force
	Ask     string   `json:",omitempty"`
	Notices []string `json:",omitempty"`
}

type reply struct {
	Host   string
	Answer Answer
	// Unasked goes with Deny, since a gateway of an earlier version takes any other answer for a yes.
	Unasked bool `json:",omitempty"`
}
