package httpapi

import (
	_ "embed" // for the OpenAPI file
	"io"
	"net/http"
	"strconv"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime"
)

//go:generate go test -run TestOpenAPI -update
//go:embed openapi.json
var openAPI string

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, openAPI) // only a client that has gone makes it fail
}

func (s *Server) routes() []route {
	rt := s.runtime
	return []route{
		{"POST /v1/exec", "", "Run a command, or start a job", takes(s.exec)},
		{"POST /v1/exec/stream", "", "Run a command, and get all of its output as it comes", s.execStream()},
		{"POST /v1/check", "", "Say what policy makes of a command, and run nothing", takes(s.check)},

		{"GET /v1/approvals", "", "List the questions that wait for a person, oldest first", shows(s.questions)},
		{"POST /v1/approvals/watch", "", "Wait for other questions, as an open dashboard", takes(s.watchQuestions)},
		{"POST /v1/approvals/{id}", "", "Answer a question", s.answerQuestion()},

		{"GET /v1/jobs", "recorded", "List the jobs, oldest first", gives(s.jobs)},
		{"GET /v1/jobs/{id}/log", "follow", "Read a job's output", sends(s.jobLog)},
		{"GET /v1/jobs/{id}/tail", "max_bytes", "Read the end of a job's output, as text", gives(s.jobTail)},
		{"POST /v1/jobs/{id}/wait", "", "Wait until a job has ended", gives(s.waitJob)},
		{"POST /v1/jobs/{id}/kill", "", "End a job", gives(s.killJob)},
		{"GET /v1/jobs/{id}/screen", "settle until timeout", "Read the screen of a job's terminal", gives(s.jobScreen)},
		{"POST /v1/jobs/{id}/send", "", "Type on a job's terminal, and read its screen", s.sendToJob()},

		{"GET /v1/changes", historyQuery + " limit", "List a workspace's changes, newest first", gives(s.listChanges)},
		{"GET /v1/changes/{id}", historyQuery + " diff path", "Show a change, or the `last`", gives(s.showChange)},
		{"POST /v1/undo", "", "Take a change back, and get the change that this makes", takes(s.undo)},

		{"GET /v1/sessions", "", "List the sessions, the most recently used first", shows(rt.Sessions)},
		{
			"DELETE /v1/sessions", "session* backend sandbox workspace all",
			"Close a session, and stop a sandbox that it was the last to use", gives(s.closeSession),
		},

		{"GET /v1/watch", "since timeout", "Wait until activity, a record or a setting changes", gives(s.watch)},
		{"GET /v1/activity", "session sandbox limit", "List what is running, and what was done", gives(s.activity)},
		{"GET /v1/activity/sessions", "", "List the sessions, with what each is doing", shows(s.sessionActivity)},
		{"GET /v1/access", "sandbox workspace backend", "Say what a sandbox may use", gives(s.access)},
		{"POST /v1/network/allow", "", "Add a host to terminal.network_allow", takes(s.allowHost)},

		{"GET /v1/files", fileQuery + " max_bytes", "Read a file in the sandbox", sends(s.readFile)},
		{
			"PUT /v1/files", fileQuery + " max_bytes approve", "Make or replace a file in the sandbox, all at once",
			s.writeFile(),
		},
		{"GET /v1/files/stat", fileQuery, "Resolve a path in the sandbox", gives(s.statFile)},
		{"POST /v1/media", "", "Deliver the files that a reply's MEDIA tags name", takes(s.deliverMedia)},

		{"GET /v1/backends", "", "List the backends, with their flags as they are in effect", shows(s.backends)},
		{"GET /v1/backends/{name}/health", "", "Ask a backend whether it could work", gives(s.health)},
		{"PUT /v1/backend", "", "Write terminal.backend to the profile", takes(s.selectBackend)},
		{"GET /v1/plugins", "", "List the installed plugins", shows(s.plugins)},
		{"GET /v1/plugins/{name}/audit", "", "Report all that an installed or bundled plugin can do", gives(s.audit)},

		{"GET /v1/status", "", "Say where commands run, and under what policy", shows(rt.Summary)},
		{"GET /v1/describe", "backend", "Describe a backend for a model's prompt", gives(s.describe)},
		{"GET /v1/log", "limit kind", "Read the newest entries of the log, oldest first", gives(s.readLog)},
		{"POST /v1/doctor", "", "Examine the configuration and the backends, and run a test command", gives(s.doctor)},
		{"POST /v1/reload", "", "Read the configuration again", shows(s.reload)},
	}
}

func (s *Server) session(r *http.Request) *runtime.Session {
	return s.runtime.Session(r.URL.Query().Get("session"))
}

func (s *Server) closeSession(r *http.Request) (struct{}, error) {
	all, err := boolean(r, "all")
	if err != nil {
		return struct{}{}, err
	}
	query := r.URL.Query()
	scope := runtime.Scope{
		Backend: query.Get("backend"), Sandbox: query.Get("sandbox"), Workspace: query.Get("workspace"), All: all,
	}
	return struct{}{}, s.session(r).CloseIn(r.Context(), scope)
}

func (s *Server) describe(r *http.Request) (runtime.Description, error) {
	return s.runtime.Describe(r.URL.Query().Get("backend"))
}

func (s *Server) readLog(r *http.Request) ([]runtime.LogEntry, error) {
	limit, err := count(r, "limit", 100)
	if err != nil {
		return nil, err
	}
	stored, err := s.runtime.Monitor().Log(r.URL.Query().Get("kind"), int(min(limit, 1<<30)))
	entries := make([]runtime.LogEntry, len(stored))
	for i, entry := range stored {
		entries[i] = runtime.LogEntry(entry)
	}
	return entries, err
}

func (s *Server) doctor(r *http.Request) ([]config.Finding, error) {
	return s.runtime.Doctor(r.Context())
}

func (s *Server) reload() (runtime.Summary, error) {
	if err := s.runtime.Reload(); err != nil {
		return runtime.Summary{}, err
	}
	return s.runtime.Summary()
}

// boolean reads a parameter that is false unless it is given.
func boolean(r *http.Request, name string) (bool, error) {
	text := r.URL.Query().Get(name)
	if text != "" && text != "true" && text != "false" {
		return false, abi.Errorf(abi.Invalid, "%s is %q", name, text).WithHint("give true or false")
	}
	return text == "true", nil
}

// count reads a parameter that is a positive number.
func count(r *http.Request, name string, fallback int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, abi.Errorf(abi.Invalid, "%s is %q", name, text).WithHint("give a whole number from 1 up")
	}
	return n, nil
}
