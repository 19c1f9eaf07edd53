package httpapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
)

// A place is where a call's work is done.
type place struct {
	Session string  `json:"session,omitempty" doc:"Keeps the directory, variables and functions. The default is 'default'."`
	Backend *string `json:"backend,omitempty" doc:"Stands in for terminal.backend, unless that is pinned."`
}

func (p place) backend() (string, error) {
	switch {
	case p.Backend == nil:
		return "", nil
	case strings.TrimSpace(*p.Backend) == "":
		// A caller's unset variable must not select the default, which may confine less.
		return "", abi.Errorf(abi.Invalid, "the backend is empty").WithHint("leave it out to use terminal.backend")
	}
	return *p.Backend, nil
}

type checkRequest struct {
	Command *string `json:"command" doc:"Shell text, which goes to bash untouched."`
	place
}

func (c checkRequest) command() (runtime.Command, error) {
	if c.Command == nil {
		return runtime.Command{}, abi.Errorf(abi.Invalid, "the command is missing").
			WithHint(`send the likes of {"command": "pwd"}`)
	}
	backend, err := c.backend()
	return runtime.Command{Text: *c.Command, Backend: backend}, err
}

type execRequest struct {
	checkRequest
	Cwd         string   `json:"cwd,omitempty" doc:"Where this command starts. The session moves only if the command does."`
	Timeout     *float64 `json:"timeout,omitempty" doc:"Seconds. Stands in for terminal.timeout."`
	Stdin       *string  `json:"stdin,omitempty" doc:"The command's input, as text."`
	StdinBase64 []byte   `json:"stdin_base64,omitempty" doc:"The command's input, as any bytes."`
	Background  bool     `json:"background,omitempty" doc:"Start a job and answer at once."`
	TTY         bool     `json:"tty,omitempty" doc:"Give the job a terminal, to read its screen and send it keys."`
	Approve     bool     `json:"approve,omitempty" doc:"A person's yes, unless approvals.allow_flag is false. Never let a model set it."`
	Raw         bool     `json:"raw,omitempty" doc:"Leave secrets unmasked in the output. Never let a model set it."`
}

func (e execRequest) command() (runtime.Command, error) {
	command, err := e.checkRequest.command()
	if err != nil {
		return command, err
	}
	command.Cwd, command.Background, command.Approved, command.Raw = e.Cwd, e.Background, e.Approve, e.Raw
	command.Terminal = e.TTY
	if e.Timeout != nil {
		const year = 365 * 24 * 60 * 60
		if *e.Timeout < 0.001 || *e.Timeout > year {
			return command, abi.Errorf(abi.Invalid, "the timeout must be from 0.001 to %d seconds", year).
				WithHint("leave it out to use terminal.timeout")
		}
		command.Timeout = time.Duration(*e.Timeout * float64(time.Second))
	}
	switch {
	case e.Stdin != nil && e.StdinBase64 != nil:
		return command, abi.Errorf(abi.Invalid, "stdin cannot go with stdin_base64").WithHint("send one of them")
	case e.Stdin != nil:
		command.Stdin = strings.NewReader(*e.Stdin)
	case e.StdinBase64 != nil:
		command.Stdin = bytes.NewReader(e.StdinBase64)
	}
	return command, nil
}

func (s *Server) check(_ context.Context, request checkRequest) (runtime.Verdict, error) {
	command, err := request.command()
	if err != nil {
		return runtime.Verdict{}, err
	}
	return s.runtime.Session(request.Session).Check(command)
}

func (s *Server) exec(ctx context.Context, request execRequest) (runtime.Result, error) {
	command, err := request.command()
	if err != nil {
		return runtime.Result{}, err
	}
	result, _ := s.runtime.Session(request.Session).Exec(ctx, command) // the result holds the error
	return result, nil
}

type streamRequest struct {
	execRequest
	Merge bool `json:"merge,omitempty" doc:"Send stderr as stdout, in the order in which the two were written."`
}

// An event is one line of a stream. It has one field.
type event struct {
	Stdout []byte          `json:"stdout,omitempty"`
	Stderr []byte          `json:"stderr,omitempty"`
	Result *runtime.Result `json:"result,omitempty" doc:"The last line. Its own stdout and stderr are empty."`
}

func (s *Server) execStream() endpoint {
	serve := func(w *response, r *http.Request) error {
		request, err := decode[streamRequest](r)
		if err != nil {
			return err
		}
		command, err := request.command()
		if err != nil {
			return err
		}
		var mu sync.Mutex
		command.Stdout, command.Stderr = &eventWriter{mu: &mu, to: w}, &eventWriter{mu: &mu, to: w, stderr: true}
		if request.Merge {
			command.Stderr = command.Stdout
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		result, _ := s.runtime.Session(request.Session).Exec(r.Context(), command) // the result holds the error
		mu.Lock()
		defer mu.Unlock()
		return encode(w.ResponseWriter, event{Result: &result})
	}
	return endpoint{in: reflect.TypeFor[streamRequest](), out: reflect.TypeFor[event](), serve: serve}
}

// An eventWriter keeps nothing back, so a slow client slows its own command and costs no memory.
type eventWriter struct {
	mu     *sync.Mutex
	to     io.Writer
	stderr bool
}

func (w *eventWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	line := event{Stdout: p}
	if w.stderr {
		line = event{Stderr: p}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := encode(w.to, line); err != nil {
		return 0, err
	}
	return len(p), nil
}
