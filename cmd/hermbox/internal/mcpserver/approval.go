package mcpserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

// From this version of the protocol on, a server cannot ask in the middle of a call. It
// returns the question, and the client calls again with the answer.
const retryingProtocol = "2026-07-28"

const questionName = "approval"

// asker returns how a command gets its answer, or else a question to return first. The
// answer comes by elicitation, which a client shows to its user and not to the model.
func (s *server) asker(
	request *mcp.CallToolRequest, session *runtime.Session, command runtime.Command, in terminalInput,
) (runtime.Asker, *mcp.CallToolResult) {
	if !showsForms(request.ClientCapabilities()) {
		return func(context.Context, runtime.Question) (runtime.Answer, error) {
			return runtime.Deny, errors.New("this client cannot ask its user, " +
				"who can add the command to command_allowlist")
		}, nil
	}
	if request.ProtocolVersion() < retryingProtocol {
		return func(ctx context.Context, question runtime.Question) (runtime.Answer, error) {
			reply, err := request.Session.Elicit(ctx, form(question))
			return answerIn(reply), err
		}, nil
	}

	// After an error here, Exec reports it.
	verdict, _ := session.Check(command)
	asked := asking{in, verdict.Backend, verdict.Reason}
	if s.questions.redeem(request.Params.RequestState, asked) {
		reply, _ := request.Params.InputResponses[questionName].(*mcp.ElicitResult)
		return func(_ context.Context, question runtime.Question) (runtime.Answer, error) {
			if asked != (asking{in, question.Backend, question.Reason}) {
				return runtime.Deny, errors.New("the policy has changed since the user answered; call again")
			}
			return answerIn(reply), nil
		}, nil
	}
	cfg, configErr := s.runtime.Config()
	shown, maskErr := s.runtime.MaskSecrets(command.Text)
	if verdict.Decision != "ask" || configErr != nil || maskErr != nil {
		return nil, nil
	}
	question := runtime.Question{Command: shown, Verdict: verdict, CanRemember: !cfg.Pinned(config.KeyAllowlist)}
	return nil, &mcp.CallToolResult{
		InputRequests: mcp.InputRequestMap{questionName: form(question)},
		RequestState:  s.questions.issue(asked, cfg.Duration(config.KeyApprovalTimeout)),
	}
}

// showsForms is also true of a client that names no mode, since forms were once the only one.
func showsForms(client *mcp.ClientCapabilities) bool {
	return client != nil && client.Elicitation != nil && (client.Elicitation.Form != nil ||
		client.Elicitation.URL == nil)
}

func form(question runtime.Question) *mcp.ElicitParams {
	var message strings.Builder
	title := "Run it?"
	if question.Host != "" {
		title = "Allow the host?"
		fmt.Fprintf(&message, "A command on %s wants to reach `%s`:\n\n", question.Backend, question.Host)
	} else {
		fmt.Fprintf(&message, "This command needs your approval to run on %s (%s):\n\n",
			question.Backend, question.Reason)
	}
	for line := range strings.Lines(question.Command) {
		// Indented, so that it stays text in a client that reads Markdown.
		fmt.Fprintf(&message, "    %s\n", plaintext.Line(strings.TrimSuffix(line, "\n")))
	}
	choices := []string{"deny", "once", "session"}
	if question.CanRemember {
		choices = append(choices, "always")
	}
	return &mcp.ElicitParams{Message: message.String(), RequestedSchema: map[string]any{
		"type":       "object",
		"properties": map[string]any{"answer": map[string]any{"type": "string", "title": title, "enum": choices}},
		"required":   []string{"answer"},
	}}
}

// answerIn takes anything but a chosen yes for a no: some clients accept empty forms by themselves.
func answerIn(reply *mcp.ElicitResult) runtime.Answer {
	if reply == nil || reply.Action != "accept" {
		return runtime.Deny
	}
	choice, _ := reply.Content["answer"].(string)
	return map[string]runtime.Answer{
		"once": runtime.Once, "session": runtime.ForSession, "always": runtime.Always,
	}[choice]
}

// An asking is a call, and what its user was told of it.
type asking struct {
	call            terminalInput
	backend, reason string
}

// questions are those that wait for an answer. Each answer fits one call, once.
type questions struct{ open sync.Map }

func (q *questions) issue(call asking, lifetime time.Duration) string {
	token := rand.Text()
	q.open.Store(token, call)
	time.AfterFunc(lifetime, func() { q.open.Delete(token) })
	return token
}

func (q *questions) redeem(token string, call asking) bool {
	asked, ok := q.open.LoadAndDelete(token)
	return ok && asked == call
}
