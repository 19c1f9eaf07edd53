package mcpserver

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/console"
)

func (in jobsInput) wait() console.Wait {
	return console.Wait{Settle: true, Until: in.Until, Timeout: seconds(min(in.Timeout, maxWait))}
}

func (s *server) screen(ctx context.Context, in jobsInput) (*jobsOutput, error) {
	job, err := s.runtime.JobScreen(ctx, in.Job, in.wait())
	if err != nil {
		return nil, err
	}
	return s.withScreen(job), nil
}

// send returns the screen, or else a question for the client to put first.
func (s *server) send(
	ctx context.Context, request *mcp.CallToolRequest, in jobsInput,
) (*mcp.CallToolResult, *jobsOutput, error) {
	if err := s.masked.checkCommand(in.Text); err != nil {
		return nil, nil, err
	}
	var question *mcp.CallToolResult
	job, err := s.runtime.SendToJob(ctx, in.Job, runtime.Typing{
		Keys: console.Keys{Text: in.Text, Literal: in.Literal, Enter: in.Enter},
		Wait: in.wait(),
		Ask:  s.keysAsker(request, in, &question),
	})
	switch {
	case question != nil:
		return question, nil, nil
	case err != nil:
		return nil, nil, err
	}
	return nil, s.withScreen(job), nil
}

// keysAsker is like [server.asker], but what keys need is known only as they are about to be typed. So if
// the question has to be returned, the asker sets it and says no.
func (s *server) keysAsker(request *mcp.CallToolRequest, in jobsInput, first **mcp.CallToolResult) runtime.Asker {
	if ask := s.askerDuringCall(request); ask != nil {
		return ask
	}
	return func(ctx context.Context, question runtime.Question) (runtime.Answer, error) {
		// The same keys may finish another line by the time that the call is repeated.
		call := [2]any{in, question.Command}
		if ask := s.answered(request, call, &question.Verdict); ask != nil {
			return ask(ctx, question)
		}
		*first = s.putFirst(question, call)
		return runtime.Deny, errors.New("the client is to ask its user first")
	}
}

// withScreen keeps the bottom of a screen that is too large for a result.
func (s *server) withScreen(job runtime.JobScreen) *jobsOutput {
	out := fit(maxResult, func(allowance int) *jobsOutput {
		screen := job.Screen
		screen.Text = lastBytes(screen.Text, allowance)
		return &jobsOutput{Jobs: []runtime.JobInfo{job.JobInfo}, Screen: &screen}
	})
	if job.Screen.Masked {
		s.masked.remember(out.Screen.Text)
	}
	return out
}

func lastBytes(text string, allowance int) string {
	if len(text) <= allowance {
		return text
	}
	start := plaintext.CharacterStart(text, len(text)-allowance)
	return fmt.Sprintf("[... %d bytes left out ...]\n%s", start, text[start:])
}
