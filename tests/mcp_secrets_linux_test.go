package tests

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// A model calls the tools of a server that was started in a directory.
type model struct {
	t *testing.T
	*mcp.ClientSession
}

type arguments = map[string]any

func newModel(t *testing.T, u *testenv.User, dir string) model {
	server := hermbox(u, "mcp")
	server.Dir = dir
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil))
	t.Cleanup(func() { session.Close() })
	return model{t, session}
}

// calls returns the text of a result, which must hold words and be an error or not.
func (m model) calls(tool string, in arguments, succeeds bool, words string) string {
	m.t.Helper()
	result := must(m.CallTool(m.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: in}))
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError == succeeds || !strings.Contains(text, words) {
		m.t.Errorf("%s %v: want %q, got %s", tool, in, words, text)
	}
	return text
}

func TestMCPEditNeverSavesAMask(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Project+"/.env", "APP_TOKEN="+anothersSecret)
	u.Write(u.Project+"/app.yml", "token: "+anothersSecret+"\nport: 1\n")
	m := newModel(t, u, u.Project)
	const edited = "token: [REDACTED]\nport: 2\n"
	m.calls("write_file", arguments{"path": "before.yml", "content": edited}, true, "")
	m.calls("read_file", arguments{"path": "app.yml"}, true, `token: [REDACTED]\nport: 1`)

	m.calls("write_file", arguments{"path": "app.yml", "content": edited}, true, "")
	m.calls("write_file", arguments{"path": "app.yml", "content": "key: [REDACTED]\n"}, false, "line 1")
	m.calls("write_file", arguments{"path": "copy.yml", "content": edited}, false, "would lose the secret")
	m.calls("terminal", arguments{"command": "cat >app.yml <<E\n" + edited + "E"}, false, "would lose the secret")
	m.calls("terminal", arguments{"command": "cat >app.yml", "stdin": edited}, false, "would lose the secret")
	m.calls("terminal", arguments{"command": `echo '{port: 3, "token": "[REDACTED]"}' >app.yml`}, false, "would lose the secret")
	m.calls("terminal", arguments{"command": "grep -lF 'token: [REDACTED]' before.yml"}, true, "before.yml")
	if got := fileText(u.Project + "/app.yml"); got != "token: "+anothersSecret+"\nport: 2\n" {
		t.Errorf("the file holds %q", got)
	}
	m.calls("terminal", arguments{"command": "echo 'the mask is [REDACTED]' >notes.md"}, true, `"exit_code":0`)
}

func TestMCPShowsOnlyItsOwnProject(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Home+"/other/file", "")
	mine, other := newModel(t, u, u.Project), newModel(t, u, u.Home+"/other")
	var started runtime.Result
	noError(t, json.Unmarshal([]byte(mine.calls("terminal", arguments{"command": "echo mine", "background": true}, true, "job-")), &started))
	mine.calls("jobs", arguments{"action": "wait", "job": started.Job}, true, `mine\n`)

	other.calls("jobs", arguments{"action": "list"}, true, `"jobs":[]`)
	for _, action := range []string{"logs", "wait", "kill"} {
		other.calls("jobs", arguments{"action": action, "job": started.Job}, false, "there is no job")
	}
	other.calls("terminal", arguments{"command": "env", "session": "mcp:" + u.Project}, false, "another agent's")
}

func TestMCPCallsOnlyReadingReadOnly(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	for _, tool := range must(newModel(t, u, u.Project).ListTools(t.Context(), nil)).Tools {
		if readOnly := tool.Annotations != nil && tool.Annotations.ReadOnlyHint; readOnly != (tool.Name == "read_file" || tool.Name == "changes") {
			t.Errorf("%s is read-only: %t", tool.Name, readOnly)
		}
	}
}
