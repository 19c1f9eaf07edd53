package tests

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// maxMCPResult is the size that every agent passes on whole.
const maxMCPResult = 32_000

func decoded[T any](m model, tool string, in arguments) (out T) {
	m.t.Helper()
	text := m.calls(tool, in, true, "")
	if len(text) > maxMCPResult {
		m.t.Errorf("%s %v gave %d bytes", tool, in, len(text))
	}
	noError(m.t, json.Unmarshal([]byte(text), &out))
	return out
}

type filePart struct {
	Text       string
	Lines      int
	NextOffset int `json:"next_offset"`
}

func TestMCPResultsFitAndKeepBothEnds(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	m := newModel(t, u, u.Project)
	// The second is shortened by the server alone, and the third grows sixfold as JSON.
	for _, command := range []string{"seq 100000", "seq 8000", "echo 1; head -c 20000 /dev/zero; echo 0"} {
		result := decoded[runtime.Result](m, "terminal", arguments{"command": "{ " + command + "; } | tee /dev/stderr; exit 3"})
		for _, text := range []string{result.Stdout, result.Stderr} {
			if !strings.HasPrefix(text, "1\n") || !strings.HasSuffix(text, "0\n") || !strings.Contains(text, "left out") {
				t.Errorf("%s: an end is missing from %.40q", command, text)
			}
		}
		if result.ExitCode != 3 || !result.Truncated {
			t.Errorf("%s: exit code %d, truncated %v", command, result.ExitCode, result.Truncated)
		}
		var whole strings.Builder
		for offset := 0; ; {
			part := decoded[filePart](m, "read_file", arguments{"path": result.StdoutPath, "offset": offset})
			whole.WriteString(part.Text)
			if offset = part.NextOffset; offset == 0 {
				break
			}
		}
		if int64(whole.Len()) != result.StdoutBytes {
			t.Errorf("%s: the copy has %d of %d bytes", command, whole.Len(), result.StdoutBytes)
		}
		// The control: a server that did not name the copy does not read it.
		newModel(t, u, u.Project).calls("read_file", arguments{"path": result.StdoutPath}, false, "credentials or policy")
	}
	if result := decoded[runtime.Result](m, "terminal", arguments{"command": "seq 4000"}); result.Truncated {
		t.Error("output that fits was shortened")
	}
	job := decoded[runtime.Result](m, "terminal", arguments{"command": "seq 100000", "background": true}).Job
	if log := decoded[struct{ Output string }](m, "jobs", arguments{"action": "wait", "job": job}); !strings.HasSuffix(log.Output, "\n100000\n") {
		t.Errorf("the job's output ends %q", log.Output[max(0, len(log.Output)-40):])
	}
}

func TestMCPOutputHasNoEscapeCodesAndNoSecretThatTheyHid(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Project+"/.env", "APP_TOKEN="+anothersSecret+"\n")
	m := newModel(t, u, u.Project)
	for command, want := range map[string]string{
		`printf '\033[2K\033[1;31mFAILED\033[0m \033]8;;http://x\033\\test\033]8;;\a\033(B\n'`: "FAILED test\n",
		"grep --color=always -F " + anothersSecret[2:5] + " .env":                              "APP_TOKEN=[REDACTED]\n",
	} {
		if got := decoded[runtime.Result](m, "terminal", arguments{"command": command}).Stdout; got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestMCPReadsLinesAndEditsExactText(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Project+"/.env", "APP_TOKEN="+anothersSecret)
	u.Write(u.Project+"/app.yml", "token: "+anothersSecret+"\nport: 1\nport: 1\nname: a\n")
	u.Write(u.Project+"/dos.txt", "one\r\ntwo\r\n")
	m := newModel(t, u, u.Project)
	if part := decoded[filePart](m, "read_file", arguments{"path": "app.yml", "start_line": 3, "end_line": 4}); part != (filePart{Text: "port: 1\nname: a\n", Lines: 4}) {
		t.Errorf("got %+v", part)
	}
	edit := func(path, oldText, newText string, all, succeeds bool, words string) {
		t.Helper()
		m.calls("edit_file", arguments{"path": path, "old_text": oldText, "new_text": newText, "replace_all": all}, succeeds, words)
	}
	edit("app.yml", "port: 1", "port: 2", false, false, "occurs 2 times")
	edit("app.yml", "port: 1", "port: 2", true, true, `"replaced":2`)
	edit("app.yml", "name: a", "name: b", false, true, "")
	// A right guess at the secret gets the same answer as a wrong one.
	edit("app.yml", "token: "+anothersSecret[:4], "", false, false, "is not in the file")
	edit("app.yml", "token:", "key:", false, false, "line 1")
	edit("dos.txt", "one\ntwo", "1\n2\n3", false, true, "")
	for name, want := range map[string]string{
		"app.yml": "token: " + anothersSecret + "\nport: 2\nport: 2\nname: b\n", "dos.txt": "1\r\n2\r\n3\r\n",
	} {
		if got := string(must(os.ReadFile(u.Project + "/" + name))); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}

func TestMCPOffersAFormOnlyToAClientThatShowsThem(t *testing.T) {
	t.Parallel()
	for _, offered := range []bool{false, true} {
		modes := &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}
		if offered {
			modes.Form = &mcp.FormElicitationCapabilities{}
		}
		client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
			Capabilities:   &mcp.ClientCapabilities{Elicitation: modes},
			MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
		})
		session := must(client.Connect(t.Context(), &mcp.CommandTransport{Command: hermbox(testenv.NewUser(t), "mcp")}, nil))
		result := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "terminal", Arguments: arguments{"command": "rm -rf build"}}))
		if result.NeedsInput() != offered || result.IsError == offered {
			t.Errorf("with forms %v: %+v", offered, result)
		}
		session.Close()
	}
}
