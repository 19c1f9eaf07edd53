package mcpserver

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime"
)

const terminalHelp = "Run a bash command. The directory, variables, functions and aliases carry over between calls. " +
	"Status ok means that it ran; look at exit_code too. Long output keeps its start and its end, " +
	"and read_file gives more of it from stdout_path or stderr_path. " +
	"A command that is refused must not be tried again in another form: tell the user."

type terminalInput struct {
	Command string `json:"command" jsonschema:"The bash text to run."`
	Place
	Cwd        string  `json:"cwd,omitempty" jsonschema:"Where to start this one command."`
	Timeout    float64 `json:"timeout,omitempty" jsonschema:"Seconds after which it is killed."`
	Stdin      string  `json:"stdin,omitempty" jsonschema:"Its input. Without this, input is empty."`
	Background bool    `json:"background,omitempty" jsonschema:"Start it as a job and return at once, for servers and long builds. Follow it with the jobs tool."`
	TTY        bool    `json:"tty,omitempty" jsonschema:"With background: give the job a terminal, for a REPL, an editor, a debugger or a prompt. Use the jobs tool's screen and send."`
}

func (s *server) terminal(
	ctx context.Context, request *mcp.CallToolRequest, in terminalInput,
) (*mcp.CallToolResult, *runtime.Result, error) {
	session, err := s.sessionOf(in.Place)
	if err == nil {
		err = s.checkInput(in)
	}
	if err != nil {
		result := runtime.Failure(err)
		if result.Error.Kind == abi.Denied {
			result.Status, result.ExitCode = runtime.StatusRefused, 126
		}
		result.Backend, result.Session = in.Backend, cmp.Or(in.Session, s.session)
		return reply(result)
	}

	command := runtime.Command{
		Text:       in.Command,
		Backend:    in.Backend,
		Cwd:        in.Cwd,
		Timeout:    seconds(in.Timeout),
		Background: in.Background,
		Terminal:   in.TTY,
	}
	if in.Stdin != "" {
		command.Stdin = strings.NewReader(in.Stdin)
	}
	var question *mcp.CallToolResult
	if command.Ask, question = s.asker(request, session, command, in); question != nil {
		return question, nil, nil
	}
	command.FromLaunchDir = s.startsAfresh(in)

	result, _ := session.Exec(ctx, command) // the result holds the error
	result = s.forModel(result, s.maskerOf(ctx, in.Place))
	if result.Masked {
		s.masked.remember(result.Stdout + "\n" + result.Stderr)
	}
	if result.Status == runtime.StatusOK && command.FromLaunchDir && !in.Background {
		s.begun.Store(in.Backend, true)
	}
	return reply(result)
}

func (s *server) checkInput(in terminalInput) error {
	if err := checkTimeout(in.Timeout); err != nil {
		return err
	}
	if err := s.masked.checkCommand(in.Command); err != nil {
		return err
	}
	return s.masked.check(in.Stdin)
}

// reply gives the same object on every outcome. The SDK adds it only to a success.
func reply(result runtime.Result) (*mcp.CallToolResult, *runtime.Result, error) {
	if result.Status == runtime.StatusOK {
		return nil, &result, nil
	}
	text, err := json.Marshal(result)
	return &mcp.CallToolResult{
		IsError: true, StructuredContent: result, Content: []mcp.Content{&mcp.TextContent{Text: string(text)}},
	}, nil, err
}

// startsAfresh keeps a new conversation from starting in the last one's directory.
func (s *server) startsAfresh(in terminalInput) bool {
	if _, begun := s.begun.Load(in.Backend); begun || in.Session != "" || in.Cwd != "" {
		return false
	}
	cfg, err := s.runtime.Config()
	return err == nil && cfg.String(config.KeyCwd) == ""
}

func checkTimeout(timeout float64) error {
	const week = 7 * 24 * 60 * 60
	if timeout < 0 || timeout > week {
		return abi.Errorf(abi.Invalid, "timeout is in seconds, and at most %d", week).
			WithHint("use background for what takes long")
	}
	return nil
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
