// Package queue lets a question wait for a person who is at another process of the profile.
//
// A question is a Unix socket, named by its id and served by the process that asks. So its text is never on
// disk and cannot change, it ends with that process, and no file that anybody writes is an answer. The
// process sends the question to whoever connects, reads one reply, and says whether it took it.
//
// No sandbox can reach the profile. An unconfined command can, and is refused only if it can be traced.
package queue

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// The limits.
const (
	maxQuestions = 64       // for the profile
	maxText      = 64 << 10 // of a command, since a person is to read all of it
	maxReply     = 4 << 10
	// These keep a process that is suspended from holding the other up. An answer outlasts a busy machine's stall.
	listTimeout   = 3 * time.Second
	answerTimeout = 30 * time.Second
)

// A Queue is a directory that is private to the user.
type Queue string

// A Question waits for a person. Its texts have their secrets masked, but are otherwise untrusted.
type Question struct {
	ID   string `json:"id" doc:"Random, and for this text alone."`
	Kind string `json:"kind" doc:"command, keys, write or host."`
	// Command is what is to run. If Host is set, it is running already.
	Command string   `json:"command" doc:"All of it. Show its lines and invisible characters."`
	Host    string   `json:"host,omitempty"`
	Reason  string   `json:"reason"`
	Rules   []string `json:"rules"`

	Backend string    `json:"backend"`
	Session string    `json:"session"`
	Project string    `json:"project"`
	Cwd     string    `json:"cwd,omitempty"`
	Asked   time.Time `json:"asked"`
	Expires time.Time `json:"expires"`

	Answers       []string `json:"answers" doc:"Those of once, session, always and deny that it takes."`
	NeedsTerminal bool     `json:"needs_terminal,omitempty" doc:"Only hermbox approvals allow, on a terminal, can say yes."`
}

// A Reply is an answer, and where it came from.
type Reply struct {
	// Answer is one of the question's Answers.
	Answer string
	// By goes into the log.
	By string
	// OnTerminal says that a person saw the question on a terminal, and typed the answer there.
	OnTerminal bool
}

// A receipt ends an exchange. Refusal is nil if the reply was taken.
type receipt struct{ Refusal *abi.Error }

// ErrGone is matched by the error for a question that does not wait.
var ErrGone = errors.New("the question does not wait")

var errFromCommand = abi.Errorf(abi.Denied, "a command that hermbox runs cannot answer a question").
	WithHint("a person can, on another terminal or in the dashboard")

// An id has 80 random bits.
const (
	idLength   = 16
	idAlphabet = "abcdefghijklmnopqrstuvwxyz234567"
)

func newID() string { return strings.ToLower(rand.Text()[:idLength]) }

func isID(text string) bool { return len(text) == idLength && strings.Trim(text, idAlphabet) == "" }

func (q Queue) path(name string) string { return filepath.Join(string(q), name) }

// ids returns the names of the sockets, among them those that a killed process has left.
func (q Queue) ids() (ids []string, _ error) {
	entries, err := os.ReadDir(string(q))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if isID(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, nil
}
