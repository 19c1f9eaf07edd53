package mcpserver

import (
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/runtime"
)

// readingTime is less than a person needs to read a question and dismiss it. A headless client declines in
// the same words as a person does, so only its speed tells them apart.
const readingTime = time.Second

var (
	errNoForms = errs.Mark(errors.New("this client cannot ask its user, who can add the command to command_allowlist"),
		runtime.ErrNobodyToAsk)
	errDeclined = errors.New("the client declined at once, so it asked nobody or the user denied the command; " +
		"do not try it again in another form")
)

// answerIn takes anything but a chosen yes for a no: some clients accept empty forms by themselves.
func (s *server) answerIn(reply *mcp.ElicitResult, took time.Duration) (runtime.Answer, error) {
	if reply != nil && reply.Action == "accept" {
		choice, _ := reply.Content["answer"].(string)
		answer, chosen := map[string]runtime.Answer{
			"once": runtime.Once, "session": runtime.ForSession, "always": runtime.Always, "deny": runtime.Deny,
		}[choice]
		if chosen {
			s.attended.Store(true)
			return answer, nil
		}
	}
	if err := s.unlessAttended(errDeclined, took); errors.Is(err, runtime.ErrNobodyToAsk) {
		return runtime.Deny, err
	}
	return runtime.Deny, nil
}

// unlessAttended lets a question that failed wait for somebody else, unless a person may have seen it.
func (s *server) unlessAttended(err error, took time.Duration) error {
	if took >= readingTime || s.attended.Load() {
		return err
	}
	return errs.Mark(err, runtime.ErrNobodyToAsk)
}
