package tests

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// userWithData has a project with sources, a build's output, and an ignored folder of data.
func userWithData(t *testing.T) *testenv.User {
	testenv.NeedJail(t)
	u := testenv.NewUser(t).WithDefaultBackend()
	u.Write(u.Project+"/.gitignore", "data/\ndist/\n")
	for _, name := range []string{"src/a.txt", "dist/a.js", "data/a.csv", ".git/HEAD"} {
		u.Write(u.Project+"/"+name, "ref: refs/heads/main\n")
	}
	return u
}

func TestAJailAsksOnlyAboutWhatCannotBeUndone(t *testing.T) {
	t.Parallel()
	u := userWithData(t)
	session := u.Open().Session("")
	for _, step := range []struct{ text, cwd, want string }{
		{text: "rm -rf data", want: "ask"},
		{text: "rm a.csv", cwd: "data", want: "ask"},
		{text: "git push --force", want: "ask"},
		{text: `ln -s "$PWD/data" "$TMPDIR/link"`, want: "allow"},
		{text: `export A=data; b=dist; c=data; wipe() { rm -r "$1"; }`, want: "allow"},
		{text: `rm -rf "$TMPDIR/link/"`, want: "ask"},
		{text: `rm -rf "$A"`, want: "ask"},
		{text: `rm -rf "$c"`, want: "ask"},
		{text: "wipe data", want: "ask"},
		{text: `rm -rf "$b"`, want: "allow"},
		{text: "cd data", want: "allow"},
		{text: ": > a.csv", want: "ask"},
		{text: "cd .. && rm -rf src && echo a > config.yaml", want: "allow"},
	} {
		command := runtime.Command{Text: step.text, Cwd: step.cwd}
		verdict := must(session.Check(command))
		result, err := session.Exec(t.Context(), command)
		if verdict.Decision != step.want || errors.Is(err, runtime.ErrNeedsApproval) != (step.want == "ask") {
			t.Fatalf("%q: want %s, but check says %+v and exec %+v", step.text, step.want, verdict, result)
		}
	}
	for name, kept := range map[string]bool{"src": false, "dist": false, "data/a.csv": true} {
		if info, err := os.Stat(u.Project + "/" + name); (err == nil && info.Size() > 0) != kept {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSettingsDecideWhatAJailAsks(t *testing.T) {
	t.Parallel()
	if confine.Probe().Kind != confine.Full {
		t.Skip("there is no full jail here")
	}
	commands := []string{"rm -rf src", "$PYTHON -m pytest", "rm -rf ../shared", "curl -X DELETE localhost:9200/a"}
	for _, test := range []struct {
		own, managed, want string
		relaxed            bool
	}{
		{want: "allow allow allow allow", relaxed: true},
		{own: "terminal: {jail_network: true}", want: "allow ask allow ask", relaxed: true},
		{own: "terminal: {network_allow: ['localhost:9200']}", want: "allow allow allow ask", relaxed: true},
		{own: "terminal: {jail_write: [~/shared]}", want: "allow allow ask allow", relaxed: true},
		{own: "approvals: {deny: ['rm -rf src']}", want: "deny ask allow allow", relaxed: true},
		{own: "terminal: {checkpoints: false}", want: "ask ask ask ask"},
		{own: "approvals: {ask_everywhere: true}", want: "ask ask ask ask"},
		{
			own: "approvals: {ask_everywhere: false}", managed: "approvals: {ask_everywhere: true}",
			want: "ask ask ask ask",
		},
	} {
		u := userWithData(t)
		u.Write(u.Home+"/shared/notes", "kept")
		u.Configure(test.own)
		u.Write(u.Managed+"/config.yaml", test.managed)
		rt := u.Open()
		var got []string
		for _, text := range commands {
			got = append(got, must(rt.Session("").Check(runtime.Command{Text: text})).Decision)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
		for _, words := range []string{must(rt.Summary()).Approval, must(rt.Describe("")).Text} {
			said := strings.Contains(words, "undo may not bring back") || strings.Contains(words, "checkpoint cannot undo")
			if said != test.relaxed {
				t.Errorf("%+v is described as %q", test, words)
			}
		}
	}
}

func TestMCPFileToolsAskWhereACommandWould(t *testing.T) {
	t.Parallel()
	u := userWithData(t)
	answer, asked := "deny", 0
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if asked++; !strings.Contains(request.Params.Message, `"data/a.csv"`) {
				t.Errorf("the question is %q", request.Params.Message)
			}
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"answer": answer}}, nil
		},
	})
	m := model{t, must(client.Connect(t.Context(), &mcp.CommandTransport{Command: hermbox(u, "mcp")}, nil))}
	defer m.Close()

	for _, name := range []string{"config.yaml", "src/a.txt", "dist/a.js", "data/new.csv"} {
		m.calls("write_file", arguments{"path": name, "content": "new"}, true, name)
	}
	overwrite := arguments{"path": "data/a.csv", "content": "new"}
	edit := arguments{"path": "data/a.csv", "old_text": "main", "new_text": "edited"}
	newModel(t, u, u.Project).calls("write_file", overwrite, false, "cannot ask its user")
	m.calls("write_file", overwrite, false, "the user denied")
	m.calls("edit_file", edit, false, "the user denied")
	answer = "once"
	m.calls("edit_file", edit, true, `"replaced":1`)
	m.calls("write_file", overwrite, true, `"bytes":3`)
	if got := string(must(os.ReadFile(u.Project + "/data/a.csv"))); got != "new" || asked != 4 {
		t.Errorf("after %d questions the file holds %q", asked, got)
	}
}

func TestAProjectsEnvFileIsWrittenAsACommandWouldWriteIt(t *testing.T) {
	t.Parallel()
	u := userWithData(t)
	u.Write(u.Project+"/.env.hidden", "PORT=1")
	u.Configure("terminal: {jail_hide: [.env.hidden]}")
	session := u.Open().Session("")
	write := func(backend, name string) error {
		options := runtime.FileOptions{Backend: backend}
		return errorOf(session.WriteFile(t.Context(), name, strings.NewReader("PORT=2"), options))
	}
	if err := write("local", ".env"); !errors.Is(err, runtime.ErrNeedsApproval) {
		t.Errorf("on local: %v", err)
	}
	wantFileError(t, write("local", u.Profile+"/.env"), "credentials or policy")
	for name, want := range map[string]string{".env": "PORT=2", ".env.hidden": "PORT=1"} {
		err := write("jail", name)
		if got := string(must(os.ReadFile(u.Project + "/" + name))); got != want || (err == nil) != (want == "PORT=2") {
			t.Errorf("%s holds %q after %v", name, got, err)
		}
	}
	newModel(t, u, u.Project).calls("read_file", arguments{"path": ".env"}, false, "credentials or policy")
}

func TestALandlockOnlyJailAsksAboutWhatItDoesNotContain(t *testing.T) {
	t.Parallel()
	jailkind.LandlockOnly(t, func(t *testing.T) {
		u := userWithData(t)
		session := u.Open().Session("")
		for want, commands := range map[string][]string{
			"allow": {"rm -rf src dist", "kill -9 $!", "$PYTHON -m pytest", "chmod 777 src", `rm -rf "$TMPDIR/a"`},
			"ask":   {"rm -rf data", "pkill vite", "kill -9 1234", "chmod -R 777 " + u.Home},
		} {
			for _, text := range commands {
				if got := must(session.Check(runtime.Command{Text: text})); got.Decision != want {
					t.Errorf("%q: got %+v, want %s", text, got, want)
				}
			}
		}
	})
}
