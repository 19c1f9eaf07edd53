package mcpserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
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
	if ask := s.askerDuringCall(request); ask != nil {
		return ask, nil
	}
	// After an error here, Exec reports it.
	command.FromLaunchDir = s.startsAfresh(in)
	verdict, _ := session.Check(command)
	if ask := s.answered(request, in, &verdict); ask != nil {
		return ask, nil
	}
	cfg, configErr := s.runtime.Config()
	shown, maskErr := s.runtime.MaskSecrets(command.Text)
	if verdict.Decision != "ask" || configErr != nil || maskErr != nil {
		return nil, nil
	}
	question := runtime.Question{Command: shown, Verdict: verdict, CanRemember: !cfg.Pinned(config.KeyAllowlist)}
	return nil, s.putFirst(question, in)
}

// askerDuringCall returns nil for a client that must be given a question as the call's result.
func (s *server) askerDuringCall(request *mcp.CallToolRequest) runtime.Asker {
	if !showsForms(request.ClientCapabilities()) {
		return func(context.Context, runtime.Question) (runtime.Answer, error) {
			return runtime.Deny, errNoForms
		}
	}
	if request.ProtocolVersion() < retryingProtocol {
		return func(ctx context.Context, question runtime.Question) (runtime.Answer, error) {
			asked := time.Now()
			reply, err := request.Session.Elicit(ctx, form(question))
			if err != nil {
				return runtime.Deny, s.unlessAttended(err, time.Since(asked))
			}
			return s.answerIn(reply, time.Since(asked))
		}
	}
	return nil
}

// putFirst returns a question, for the client to repeat the call with its answer. call is the tool's input.
func (s *server) putFirst(question runtime.Question, call any) *mcp.CallToolResult {
	var lifetime time.Duration // without a configuration, the call will fail again anyway
	if cfg, err := s.runtime.Config(); err == nil {
		lifetime = cfg.Duration(config.KeyApprovalTimeout)
	}
	return &mcp.CallToolResult{
		InputRequests: mcp.InputRequestMap{questionName: form(question)},
		RequestState:  s.questions.issue(askingOf(call, question.Verdict), lifetime),
	}
}

// answered returns nil unless the request repeats a call with the answer to its question. If the
// verdict of the moment is known, the question must have been about that.
func (s *server) answered(request *mcp.CallToolRequest, call any, now *runtime.Verdict) runtime.Asker {
	put := s.questions.redeem(request.Params.RequestState)
	if put == nil || put.asking.call != call || now != nil && put.asking != askingOf(call, *now) {
		return nil
	}
	reply, _ := request.Params.InputResponses[questionName].(*mcp.ElicitResult)
	asks := 0
	return func(_ context.Context, question runtime.Question) (runtime.Answer, error) {
		if question.Host != "" {
			return runtime.Deny, runtime.ErrNobodyToAsk // the call is under way
		}
		if asks++; asks > 1 || put.asking != askingOf(call, question.Verdict) {
			return runtime.Deny, errors.New("the policy or the session has changed since the user answered; call again")
		}
		return s.answerIn(reply, time.Duration(put.took.Load()))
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
		fmt.Fprintf(&message, "    %s\n", plaintext.Exact(strings.TrimSuffix(line, "\n")))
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

// An asking is a call, and what its user was told of it.
type asking struct {
	call            any
	backend, reason string
}

func askingOf(call any, verdict runtime.Verdict) asking {
	return asking{call, verdict.Backend, verdict.Reason}
}

// questions are those that the client is to put. Each answer fits one call, once.
type questions struct{ open sync.Map }

type openQuestion struct {
	asking asking
	issued time.Time
	// took is the time.Duration after which the client came back.
	took atomic.Int64
}

func (q *questions) issue(call asking, lifetime time.Duration) string {
	token := rand.Text()
	q.open.Store(token, &openQuestion{asking: call, issued: time.Now()})
	time.AfterFunc(lifetime, func() { q.open.Delete(token) })
	return token
}

// noteReturn is called as a request arrives, so that hermbox's own work is not taken for a person's thinking.
func (q *questions) noteReturn(token string) {
	stored, _ := q.open.Load(token)
	if put, ok := stored.(*openQuestion); ok {
		put.took.Store(int64(time.Since(put.issued)))
	}
}

// redeem returns nil for a token that is not open.
func (q *questions) redeem(token string) *openQuestion {
	stored, _ := q.open.LoadAndDelete(token)
	put, _ := stored.(*openQuestion)
	return put
}
