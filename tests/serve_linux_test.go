package tests

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// A served is a running `hermbox serve`.
type served struct {
	URL, Dashboard, Socket, Token string

	t      testing.TB
	cmd    *exec.Cmd
	stdin  io.Closer
	client http.Client
}

func serve(u *testenv.User, args ...string) *served {
	s := &served{t: u.T, cmd: hermbox(u, append([]string{"serve", "--json"}, args...)...)}
	var messages bytes.Buffer
	s.stdin, s.cmd.Stderr = must(s.cmd.StdinPipe()), &messages
	greeting := json.NewDecoder(must(s.cmd.StdoutPipe()))
	noError(u.T, s.cmd.Start())
	u.T.Cleanup(func() {
		s.client.CloseIdleConnections()
		_ = s.cmd.Process.Signal(syscall.SIGTERM) // it may have stopped already
		if err := s.cmd.Wait(); err != nil || strings.Contains(messages.String(), s.Token) {
			u.T.Errorf("serve ended with %v, after:\n%s", err, &messages)
		}
	})
	noError(u.T, greeting.Decode(s))
	transport := new(http.Transport)
	if s.Socket != "" {
		s.URL = "http://localhost"
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", s.Socket) }
	}
	s.client.Transport = transport
	return s
}

func (s *served) call(method, path string, in any) []byte {
	s.t.Helper()
	var body []byte
	if in != nil {
		body = must(json.Marshal(in))
	}
	request := must(http.NewRequest(method, s.URL+path, bytes.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+s.Token)
	response, err := s.client.Do(request)
	noError(s.t, err)
	defer response.Body.Close()
	if body = must(io.ReadAll(response.Body)); response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s %s: %s %s", method, path, response.Status, body)
	}
	return body
}

func (s *served) exec(request map[string]any) (result runtime.Result) {
	s.t.Helper()
	noError(s.t, json.Unmarshal(s.call("POST", "/v1/exec", request), &result))
	return result
}

func TestServeOnASocketUntilStdinEnds(t *testing.T) {
	t.Parallel()
	a := author{testenv.NewUser(t)}
	s := serve(a.User, "--socket", shortDir(t)+"/api.sock", "--exit-with-stdin")
	wantOutput(t, s.exec(map[string]any{"command": "echo served"}), "served")
	a.exits(1, hermbox(a.User, "serve", "--socket", s.Socket))
	a.exits(2, hermbox(a.User, "serve", "--socket", s.Socket, "--listen", "127.0.0.1:0"))

	s.stdin.Close()
	await(t, "the socket is removed", func() bool { return errorOf(os.Stat(s.Socket)) != nil })
	s.awaitExit(t)
}

func TestServeFinishesACallAfterASignal(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	s := serve(u, "--socket", shortDir(t)+"/api.sock")
	ended := make(chan runtime.Result, 1)
	go func() {
		defer close(ended)
		ended <- s.exec(map[string]any{"command": "touch begun; while [ -e " + s.Socket + " ]; do sleep 0.02; done; echo finished"})
	}()
	await(t, "the command runs", func() bool { return errorOf(os.Stat(u.Project+"/begun")) == nil })
	noError(t, s.cmd.Process.Signal(syscall.SIGINT))
	wantOutput(t, <-ended, "finished")
	s.awaitExit(t)
}

// awaitExit keeps the cleanup's signal from counting as an impatient second one.
func (s *served) awaitExit(t *testing.T) { awaitGone(t, strconv.Itoa(s.cmd.Process.Pid)) }

func TestPinnedBackendHoldsOnEverySurface(t *testing.T) {
	testenv.NeedJail(t)
	t.Parallel()
	a := newAuthor(t)
	boxes := a.installAcmebox()
	a.hermbox("config", "set", "terminal.backend", "jail")
	a.hermbox("config", "set", "mcp.backends", `["jail", "acmebox"]`)
	a.hermbox("hermes", "install")

	// Each returns what `echo $HOME` prints on a backend, or why it did not run.
	const where = "echo $HOME"
	told := func(result runtime.Result) string {
		if result.Error != nil {
			return result.Error.Message
		}
		return result.Stdout
	}
	printed := func(cmd *exec.Cmd) string {
		output, _ := cmd.CombinedOutput() // a refusal is an answer too
		return string(output)
	}
	arguments := func(backend string) map[string]any {
		if backend == "" {
			return map[string]any{"command": where}
		}
		return map[string]any{"command": where, "backend": backend}
	}
	rt, api := a.Open(), serve(a.User)
	agent := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: hermbox(a.User, "mcp")}, nil))
	defer agent.Close()
	surfaces := map[string]func(backend string) string{
		"the CLI": func(backend string) string {
			if backend == "" {
				return printed(hermbox(a.User, "exec", "--", where))
			}
			return printed(hermbox(a.User, "exec", "--backend", backend, "--", where))
		},
		"MCP": func(backend string) string {
			reply := must(agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "terminal", Arguments: arguments(backend)}))
			var result runtime.Result
			noError(t, json.Unmarshal(must(json.Marshal(reply.StructuredContent)), &result))
			return told(result)
		},
		"HTTP": func(backend string) string { return told(api.exec(arguments(backend))) },
		"the bridge": func(backend string) string {
			// Hermes picks its provider by terminal.backend, from the same files.
			return printed(a.python("-m", "hermes", cmp.Or(backend, a.hermbox("config", "get", "terminal.backend")), where))
		},
		"the Go API": func(backend string) string {
			result, _ := rt.Session("").Exec(t.Context(), command(backend, where)) // the result holds the error
			return told(result)
		},
	}

	jail := output(t, rt, "jail", where) + "\n"
	for name, run := range surfaces {
		if chosen, asked := run(""), run("jail"); chosen != jail || asked != jail {
			t.Errorf("with no pin, %s gave %q and %q", name, chosen, asked)
		}
	}
	a.Write(a.Managed+"/config.yaml", "terminal: {backend: acmebox}")
	for name, run := range surfaces {
		if got := run(""); !strings.HasPrefix(got, boxes) {
			t.Errorf("%s did not run on the pinned backend: %s", name, got)
		}
		if got := run("jail"); !strings.Contains(got, a.Managed+"/config.yaml") && !strings.Contains(got, "lets you choose") {
			t.Errorf("%s was not refused another backend: %s", name, got)
		}
	}
}

func BenchmarkHTTP(b *testing.B) {
	benchmarkOnThisMachine(b, func(u *testenv.User, backend string) func() {
		s := serve(u)
		return func() {
			if result := s.exec(map[string]any{"command": "/bin/true", "backend": backend}); result.Status != runtime.StatusOK {
				u.T.Fatalf("got %+v", result)
			}
		}
	})
}
