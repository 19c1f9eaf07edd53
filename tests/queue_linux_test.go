package tests

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/runtime"
)

// A queueUser has approvals.queue on, and answers from other processes.
type queueUser struct {
	*cliUser
	t *testing.T
}

func newQueueUser(t *testing.T, u *testenv.User) queueUser {
	u.Configure("approvals: {queue: true}")
	return queueUser{newCLIUser(t, u, nil), t}
}

// start runs hermbox with no terminal. end returns all that it printed, and its status.
func (u queueUser) start(args ...string) (_ *exec.Cmd, end func() (string, int)) {
	var said bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &said, &said
	noError(u.t, cmd.Start())
	u.t.Cleanup(func() { _ = cmd.Process.Kill() }) // most have ended
	return cmd, func() (string, int) {
		_ = cmd.Wait() // the status tells
		return said.String(), cmd.ProcessState.ExitCode()
	}
}

func (u queueUser) waiting() (all []runtime.WaitingQuestion) {
	noError(u.t, json.Unmarshal(must(u.command("approvals", "list", "--json").Output()), &all))
	return all
}

func (u queueUser) awaitQuestion() runtime.WaitingQuestion {
	u.t.Helper()
	var all []runtime.WaitingQuestion
	await(u.t, "a question waits", func() bool {
		all = u.waiting()
		return len(all) == 1
	})
	return all[0]
}

// has returns the condition that a file of the project exists.
func (u queueUser) has(name string) func() bool {
	return func() bool { return errorOf(os.Stat(u.Project+"/"+name)) == nil }
}

// says checks what hermbox prints, and whether it succeeds.
func (u queueUser) says(succeeds bool, words string, args ...string) {
	u.t.Helper()
	if said, err := u.try(args...); (err == nil) != succeeds || !strings.Contains(said, words) {
		u.t.Fatalf("%q: want %q, got %v: %s", args, words, err, said)
	}
}

func (u queueUser) wantEnd(end func() (string, int), status int, words string) {
	u.t.Helper()
	if said, got := end(); got != status || !strings.Contains(said, words) {
		u.t.Errorf("want status %d and %q, got %d: %s", status, words, got, said)
	}
}

func TestAQuestionWaitsForAnotherProcess(t *testing.T) {
	t.Parallel()
	u := newQueueUser(t, testenv.NewUser(t))
	remove := []string{"exec", "--", "rm -rf build; echo done-$((1+1))"}

	_, end := u.start(remove...)
	denied := u.awaitQuestion().ID
	u.says(true, "denied", "approvals", "deny", denied)
	u.wantEnd(end, 126, denied)

	killed, end := u.start(remove...)
	orphan := u.awaitQuestion().ID
	noError(t, killed.Process.Kill())
	end()
	if all := u.waiting(); len(all) != 0 {
		t.Errorf("a killed caller has left %+v", all)
	}

	_, end = u.start(remove...)
	id := u.awaitQuestion().ID
	u.says(false, "no question", "approvals", "allow", denied)
	u.says(false, "no question", "approvals", "allow", orphan)
	u.says(false, "--scope", "approvals", "allow", "--scope", "deny", id)
	u.says(true, "rm -rf build", "approvals", "allow", id, "--scope", "session")
	u.wantEnd(end, 0, "done-2")
	u.says(true, "done-2", remove...)
	u.says(true, "approved for the session (hermbox approvals)", "log")

	u.Configure("approvals: {queue: true, timeout: 1}")
	u.says(false, "no answer came", "exec", "--", "rm -rf src")
}

func TestAWaitingQuestionHidesNothingButSecrets(t *testing.T) {
	t.Parallel()
	u := newQueueUser(t, testenv.NewUser(t))
	u.Write(u.Profile+"/.env", "APP_TOKEN="+anothersSecret)
	long := "echo " + strings.Repeat("x", 20_000)
	_, end := u.start("exec", "--", long+" "+anothersSecret+" not-on-disk\n: \u202e\u3164\r && rm -rf x")
	question := u.awaitQuestion()
	u.says(true, "  │ "+long+" [REDACTED] not-on-disk\n  │ : "+`\u202e\u3164\r`+" && rm -rf x\n", "approvals")
	noError(t, filepath.WalkDir(u.Profile+"/hermbox/questions", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && fileText(path) != "" {
			t.Errorf("%s is not empty", path)
		}
		return err
	}))
	u.says(false, "once, session, deny", "approvals", "allow", "--scope", "always", question.ID)
	u.says(true, "", "approvals", "deny", question.ID)
	u.wantEnd(end, 126, "the user denied")
}

func TestAYesIsForTheDirectoryThatWasShown(t *testing.T) {
	t.Parallel()
	u := newQueueUser(t, testenv.NewUser(t))
	u.Write(u.Project+"/other/build/kept", "")
	_, end := u.start("exec", "--session", "s", "--", "rm -rf build")
	first := u.awaitQuestion()
	u.says(true, "", "exec", "--session", "s", "--", "cd other")
	u.says(true, "", "approvals", "allow", first.ID)
	second := u.awaitQuestion()
	if first.Cwd != u.Project || second.Cwd != u.Project+"/other" {
		t.Errorf("the questions are %+v and %+v", first, second)
	}
	u.says(true, "", "approvals", "deny", second.ID)
	u.wantEnd(end, 126, "the user denied")
}

func TestWithoutTheFlagAYesIsTypedOnATerminal(t *testing.T) {
	t.Parallel()
	u := newQueueUser(t, testenv.NewUser(t))
	u.Write(u.Managed+"/config.yaml", "approvals: {allow_flag: false}\ncommand_allowlist: []")
	_, end := u.start("exec", "--approve", "--", "rm -rf build; echo done-$((1+1))")
	question := u.awaitQuestion()
	if slices.Contains(question.Answers, "always") {
		t.Errorf("a pinned allowlist leaves %q", question.Answers)
	}
	allow := []string{"approvals", "allow", question.ID}
	u.says(false, "on a terminal", allow...)
	if shown, status := onTerminal(u.User, allow, "[y/N] ", "\n"); status == 0 {
		t.Errorf("Enter alone gives %s", shown)
	}
	if shown, status := onTerminal(u.User, allow, "rm -rf build", "", "[y/N] ", "y\n"); status != 0 {
		t.Fatal(shown)
	}
	u.wantEnd(end, 0, "done-2")
}

func TestNoCommandAnswersAQuestion(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	needPrograms(t, "python3", "setsid")
	u := newQueueUser(t, testenv.NewUser(t))
	u.Write(u.Project+"/answer.py", `import os, socket, sys
os.chdir(sys.argv[1])
s = socket.socket(socket.AF_UNIX)
s.connect(sys.argv[2])
replies = s.makefile()
replies.readline()
s.sendall(b'{"Answer": "once"}')
print(replies.readline())`)
	_, end := u.start("exec", "--", "rm -rf build; echo done-$((1+1))")
	id, dir := u.awaitQuestion().ID, u.Profile+"/hermbox/questions"
	allow, direct := program(t, "../cmd/hermbox")+" approvals allow "+id, "python3 answer.py "+dir+" "+id

	if said, _ := u.try("check", "--json", "--", "hermbox approvals allow "+id); !strings.Contains(said, `"policy"`) {
		t.Errorf("the verdict is %s", said)
	}
	for _, text := range []string{
		allow, "env -u HERMBOX_CALL " + allow + "; true", "exec env -u HERMBOX_CALL " + allow,
		"setsid -f " + allow + " 2>&1 | cat", direct,
	} {
		if result := u.exec(text); !strings.Contains(result.Stdout+result.Stderr, "cannot answer a question") {
			t.Errorf("%s: %+v", text, result)
		}
	}
	if result := u.exec("test -e "+dir+"/"+id+" && "+direct, "--backend", "jail"); result.ExitCode != 1 {
		t.Errorf("in the jail: %+v", result)
	}
	if still := u.awaitQuestion().ID; still != id {
		t.Fatalf("%s waits in place of %s", still, id)
	}

	// The same words are taken from a process that is no command's.
	noError(t, exec.Command("python3", u.Project+"/answer.py", dir, id).Run())
	u.wantEnd(end, 0, "done-2")
}

func TestTypedKeysWait(t *testing.T) {
	t.Parallel()
	u := newQueueUser(t, testenv.NewUser(t))
	job := u.exec("bash --norc", "--background", "--tty").Job
	_, end := u.start("jobs", "send", "--enter", job, "rm -rf build")
	question := u.awaitQuestion()
	if question.Kind != "keys" || !strings.Contains(question.Command, "rm -rf build") {
		t.Errorf("the question is %+v", question)
	}
	u.Configure("approvals: {queue: true, deny: ['rm *']}")
	u.says(true, "", "approvals", "allow", question.ID)
	if said, status := end(); status == 0 || !strings.Contains(said, "now blocked") {
		t.Errorf("under a new deny rule: %d, %s", status, said)
	}
}

func TestAHeadlessAgentsQuestionsWait(t *testing.T) {
	t.Parallel()
	declines := func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}
	for name, options := range map[string]mcp.ClientOptions{"no forms": {}, "declines": {ElicitationHandler: declines}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newQueueUser(t, testenv.NewUser(t))
			var progress atomic.Value
			progress.Store("")
			options.ProgressNotificationHandler = func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
				progress.Store(r.Params.Message)
			}
			client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &options)
			session := must(client.Connect(t.Context(), &mcp.CommandTransport{Command: u.command("mcp")}, nil))
			t.Cleanup(func() { session.Close() })
			// On a busy machine a decline can be as slow as a person's, so a refused call is made again.
			call := func(ctx context.Context, tool string, in arguments) (done chan struct{}) {
				done = make(chan struct{})
				go func() {
					defer close(done)
					for ctx.Err() == nil {
						params := &mcp.CallToolParams{Name: tool, Arguments: in, Meta: mcp.Meta{"progressToken": tool}}
						if result, err := session.CallTool(ctx, params); err != nil || !result.IsError {
							return
						}
					}
				}()
				return done
			}

			done := call(t.Context(), "write_file", arguments{"path": "~/.bashrc", "content": "new"})
			question := u.awaitQuestion()
			if u.has("../.bashrc")() || question.Kind != "write" {
				t.Errorf("the file has been written, or the question is not about that: %+v", question)
			}
			u.says(true, "", "approvals", "allow", question.ID)
			await(t, "the file is written", u.has("../.bashrc"))
			<-done

			ctx, cancel := context.WithCancel(t.Context())
			done = call(ctx, "terminal", arguments{"command": "rm -rf build"})
			id := u.awaitQuestion().ID
			await(t, "the client is told", func() bool { return strings.Contains(progress.Load().(string), id) })
			cancel()
			<-done
			await(t, "the question has gone", func() bool { return len(u.waiting()) == 0 })
		})
	}
}

func TestAQuestionAboutAHostWaits(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Public, "wanted.example", "later.example")
		j.net.ServeWeb(t, sayHost)
		u := newQueueUser(t, j.WithDefaultBackend())
		_, end := u.start("exec", "--", "curl -s http://wanted.example/ | tr a-z A-Z")
		question := u.awaitQuestion()
		if question.Kind != "host" || question.Host != "wanted.example" {
			t.Errorf("the question is %+v", question)
		}
		u.says(true, "wanted.example", "approvals", "allow", question.ID)
		u.wantEnd(end, 0, "WANTED.EXAMPLE")
		u.says(true, "approved once (hermbox approvals)", "log")

		// A program is refused while questions cannot wait, and asks about the same name once they can.
		u.Configure("")
		_, end = u.start("run", "--", "bash", "-c", "curl -s http://later.example/ || echo >refused; "+
			"until [ -e again ]; do sleep 0.05; done; curl -s http://later.example/ | tr a-z A-Z")
		await(t, "the host is refused", u.has("refused"))
		u.Configure("approvals: {queue: true}")
		u.Write(u.Project+"/again", "")
		u.says(true, "later.example", "approvals", "allow", u.awaitQuestion().ID)
		u.wantEnd(end, 0, "LATER.EXAMPLE")
	})
}
