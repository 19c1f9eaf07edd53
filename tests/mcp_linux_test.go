package tests

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func TestMCPWithTheTypeScriptClient(t *testing.T) {
	if _, err := os.Stat("mcpclient/node_modules"); err != nil {
		t.Skip("the client is not installed; run npm install in tests/mcpclient")
	}
	testenv.NeedJail(t)
	t.Parallel()
	u := testenv.NewUser(t)
	node := exec.Command("node", "--test", "--test-timeout=240000", must(filepath.Abs("mcpclient/mcp.test.js")))
	node.Dir, node.Env = u.Project, append(slices.Clone(u.Environ), "HERMBOX="+program(t, "../cmd/hermbox"))
	if output, err := node.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// The newest protocol has the client repeat a call with its user's answer.
func TestMCPAnswerFitsOneCallOnce(t *testing.T) {
	t.Parallel()
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) { return nil, os.ErrInvalid },
		MultiRoundTrip:     &mcp.MultiRoundTripOptions{Disabled: true},
	})
	session := must(client.Connect(t.Context(), &mcp.CommandTransport{Command: hermbox(testenv.NewUser(t), "mcp")}, nil))
	defer session.Close()
	yes := mcp.InputResponseMap{"approval": &mcp.ElicitResult{Action: "accept", Content: map[string]any{"answer": "once"}}}
	call := func(text, state string) *mcp.CallToolResult {
		return must(session.CallTool(t.Context(), &mcp.CallToolParams{
			Name: "terminal", Arguments: map[string]any{"command": text}, InputResponses: yes, RequestState: state,
		}))
	}

	const build = "rm -rf build"
	unasked := call(build, "made up")
	if !unasked.NeedsInput() || !call("rm -rf src", unasked.RequestState).NeedsInput() {
		t.Fatal("an answer was taken for a question that was not asked")
	}
	state := call(build, "").RequestState
	if answered := call(build, state); answered.NeedsInput() || answered.IsError {
		t.Errorf("the answer was not taken: %+v", answered)
	}
	if !call(build, state).NeedsInput() {
		t.Error("an answer was taken twice")
	}
}

// mcpTerminal starts a server, and returns its terminal tool through a bare client that
// adds little time of its own.
func mcpTerminal(u *testenv.User) func(text string) runtime.Result {
	server := hermbox(u, "mcp")
	requests, replies := must(server.StdinPipe()), bufio.NewReader(must(server.StdoutPipe()))
	if err := server.Start(); err != nil {
		u.T.Fatal(err)
	}
	u.T.Cleanup(func() {
		requests.Close()
		if err := server.Wait(); err != nil {
			u.T.Errorf("after its client hung up: %v", err)
		}
	})
	ask := func(method, params string) []byte {
		fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`+"\n", method, params)
		return must(replies.ReadBytes('\n'))
	}
	ask("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	fmt.Fprintln(requests, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return func(text string) runtime.Result {
		var reply struct {
			Result struct{ StructuredContent runtime.Result }
		}
		line := ask("tools/call", fmt.Sprintf(`{"name":"terminal","arguments":{"command":%s}}`, must(json.Marshal(text))))
		if err := json.Unmarshal(line, &reply); err != nil || reply.Result.StructuredContent.Status != runtime.StatusOK {
			u.T.Fatalf("got %s", line)
		}
		return reply.Result.StructuredContent
	}
}

func BenchmarkMCP(b *testing.B) {
	benchmarkOnThisMachine(b, func(u *testenv.User, backend string) func() {
		u.Configure("terminal: {backend: " + backend + "}")
		terminal := mcpTerminal(u)
		return func() { terminal("/bin/true") }
	})
}

func TestSetupOnATerminal(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	// Setup offers a host for each tool that it finds, so it is given none.
	tools := t.TempDir()
	noError(t, os.Symlink(must(exec.LookPath("bash")), tools+"/bash"))
	u.Environ = append(u.Environ, "PATH="+tools)
	shown, exitCode := onTerminal(u, []string{"setup"},
		"Which backend?", "nonsense\n", "Which backend?", "Jail\n",
		"terminal.jail_network [false]", "perhaps\n", "terminal.jail_network [false]", "\n", "other settings?", "\n")
	if exitCode != 0 || !strings.Contains(shown, "ran on jail") || !strings.Contains(shown, "not ready") {
		t.Fatalf("exit code %d after:\n%s", exitCode, shown)
	}
	if saved := string(must(os.ReadFile(u.Profile + "/config.yaml"))); !strings.Contains(saved, "backend: jail") {
		t.Errorf("the configuration is %q", saved)
	}
}
