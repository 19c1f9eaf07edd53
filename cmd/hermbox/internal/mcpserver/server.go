// Package mcpserver gives a model a terminal, jobs and files over the Model Context
// Protocol.
//
// A tool call comes from a model, and is not trusted. No tool changes policy, approves a
// command, turns masking off or names a path to write on this machine.
//
// A result with an image has no structuredContent, since several clients would then drop the image.
package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime"
)

// SessionPrefix and a directory name the session of the agent that works there.
const SessionPrefix = "mcp:"

// Options describe one connection.
type Options struct {
	Version string
	// Session is used by calls that name none.
	Session string
	In      io.ReadCloser
	Out     io.WriteCloser
}

type server struct {
	runtime *runtime.Runtime
	session string
	// stopping is done when the program is told to stop.
	stopping context.Context
	// begun holds the backends on which the default session has run a command.
	begun sync.Map
	// joined has the time at which each session was first named.
	joined    sync.Map
	questions questions
	// attended is set once a form has come back filled in, which shows that a person is at the client.
	attended atomic.Bool
	masked   shownMasks
	copies   outputCopies
	// editing keeps parallel edits of one file from undoing each other.
	editing sync.Mutex
}

// Serve answers one client until it hangs up or ctx is done.
func Serve(ctx context.Context, rt *runtime.Runtime, options Options) error {
	s := &server{runtime: rt, session: options.Session, stopping: ctx}
	m := mcp.NewServer(&mcp.Implementation{Name: "hermbox", Version: options.Version},
		&mcp.ServerOptions{Instructions: s.instructions()})
	m.AddReceivingMiddleware(s.withProgress)

	readOnly := &mcp.ToolAnnotations{ReadOnlyHint: true}
	mcp.AddTool(m, &mcp.Tool{Name: "terminal", Description: terminalHelp}, s.terminal)
	mcp.AddTool(m, &mcp.Tool{Name: "jobs", Description: jobsHelp}, s.jobs)
	mcp.AddTool(m, &mcp.Tool{Name: "read_file", Description: readFileHelp, Annotations: readOnly}, s.readFile)
	mcp.AddTool(m, &mcp.Tool{Name: "write_file", Description: writeFileHelp}, s.writeFile)
	mcp.AddTool(m, &mcp.Tool{Name: "edit_file", Description: editFileHelp}, s.editFile)
	mcp.AddTool(m, &mcp.Tool{Name: "changes", Description: changesHelp, Annotations: readOnly}, s.changes)
	mcp.AddTool(m, &mcp.Tool{Name: "undo", Description: undoHelp}, s.undo)
	mcp.AddTool(m, &mcp.Tool{Name: "deliver_media", Description: deliverHelp}, s.deliver)

	err := m.Run(ctx, newTransport(options.In, options.Out))
	if ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *server) instructions() string {
	description, err := s.runtime.Describe("")
	if err != nil {
		return "Commands cannot run until the user mends this: " + explain(err).Error()
	}
	if others, _ := s.allowedBackends(); len(others) > 1 {
		return description.Text + "A call may also name these backends: " + strings.Join(others[1:], ", ") + ".\n"
	}
	return description.Text
}

// withProgress ends a tool call when the program stops, and meanwhile tells a client that
// asked for progress that the call is alive, or what it waits for.
func (s *server) withProgress(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if call, ok := request.(*mcp.CallToolRequest); ok {
			s.questions.noteReturn(call.Params.RequestState)
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(s.stopping, cancel)()
			if token := call.Params.GetProgressToken(); token != nil {
				var waiting atomic.Value
				ctx = runtime.OnWait(ctx, func(text string) { waiting.Store(text) })
				go reportProgress(ctx, call.Session, token, &waiting)
			}
		}
		return next(ctx, method, request)
	}
}

func reportProgress(ctx context.Context, session *mcp.ServerSession, token any, waiting *atomic.Value) {
	const step = 2
	for seconds := step; ; seconds += step {
		select {
		case <-ctx.Done():
			return
		case <-time.After(step * time.Second):
		}
		howToAnswer, _ := waiting.Load().(string)
		_ = session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ // a client that is gone needs none
			ProgressToken: token, Progress: float64(seconds),
			Message: cmp.Or(howToAnswer, fmt.Sprintf("running for %d s", seconds)),
		})
	}
}

// A Place is the part of a tool's input that says where it acts.
type Place struct {
	Session string `json:"session,omitempty" jsonschema:"A name under which to keep a separate directory and variables. Usually left out."`
	Backend string `json:"backend,omitempty" jsonschema:"Another backend that the server's instructions list. Usually left out."`
}

func (s *server) sessionOf(place Place) (*runtime.Session, error) {
	session := s.runtime.Session(cmp.Or(place.Session, s.session))
	if strings.HasPrefix(place.Session, SessionPrefix) && place.Session != s.session {
		return session, abi.Errorf(abi.Denied, "the session %.80q is another agent's", place.Session).
			WithHint("leave session out, or choose a name that does not start with %s", SessionPrefix)
	}
	s.joined.LoadOrStore(place.Session, time.Now())
	if place.Backend == "" {
		return session, nil
	}
	allowed, err := s.allowedBackends()
	if err == nil && !slices.Contains(allowed, strings.ToLower(place.Backend)) {
		err = abi.Errorf(abi.Denied, "the backend %.40q is not one that the user lets you choose", place.Backend).
			WithHint("leave backend out, or use one of: %s", strings.Join(allowed, ", "))
	}
	return session, err
}

// allowedBackends returns the configured backend, and then those in mcp.backends.
func (s *server) allowedBackends() ([]string, error) {
	cfg, err := s.runtime.Config()
	if err != nil {
		return nil, err
	}
	allowed := []string{strings.ToLower(cfg.String(config.KeyBackend))}
	if backend, _ := cfg.Get(config.KeyBackend); backend.Pinned {
		return allowed, nil
	}
	for _, name := range cfg.Strings(config.KeyMCPBackends) {
		if name = strings.ToLower(name); !slices.Contains(allowed, name) {
			allowed = append(allowed, name)
		}
	}
	return allowed, nil
}

// maxBytes is the most text that one result gives a model.
func (s *server) maxBytes() (int, error) {
	cfg, err := s.runtime.Config()
	if err != nil {
		return 0, err
	}
	return cfg.Int(config.KeyMaxOutput), nil
}

// explain adds the hint, which a tool's error has no field for.
func explain(err error) error {
	if flat := abi.AsError(err); flat != nil && flat.Hint != "" {
		return fmt.Errorf("%w; %s", err, flat.Hint)
	}
	return err
}
