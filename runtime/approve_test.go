package runtime_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

const dangerous = "rm -rf build; echo ran"

func answering(answer runtime.Answer) runtime.Command {
	return runtime.Command{Text: dangerous, Ask: func(context.Context, runtime.Question) (runtime.Answer, error) { return answer, nil }}
}

func TestAnswersLastAsLongAsTheySay(t *testing.T) {
	t.Parallel()
	for answer, want := range map[runtime.Answer]string{
		runtime.Deny:       "refused refused refused",
		runtime.Answer(9):  "refused refused refused",
		runtime.Once:       "ok refused refused",
		runtime.ForSession: "ok ok refused",
		runtime.Always:     "ok ok ok",
	} {
		u := testenv.NewUser(t)
		first, _ := u.Open().Session("a").Exec(t.Context(), answering(answer))
		later := u.Open()
		got := first.Status + " " + run(t, later, "a", dangerous).Status + " " + run(t, later, "b", dangerous).Status
		if string(got) != want {
			t.Errorf("answer %d: this call, the same session, another: %s; want %s", answer, got, want)
		}
		wantFailure(t, run(t, later, "a", "rm -rf src; echo ran"), runtime.StatusRefused, "needs approval")
	}
}

func TestWithNobodyToAskTheAnswerIsNo(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Project+"/build/file", "")
	rt := u.Open()
	wantFailure(t, run(t, rt, "", dangerous), runtime.StatusRefused, "nobody to ask")

	u.Write(u.Managed+"/config.yaml", "approvals: {allow_flag: false, timeout: 1}")
	result, _ := rt.Session("").Exec(t.Context(), runtime.Command{Text: dangerous, Approved: true})
	wantFailure(t, result, runtime.StatusRefused, "allow_flag")
	result, _ = rt.Session("").Exec(t.Context(), runtime.Command{Text: dangerous, Ask: func(ctx context.Context, _ runtime.Question) (runtime.Answer, error) {
		<-ctx.Done()
		return runtime.Once, nil
	}})
	wantFailure(t, result, runtime.StatusRefused, "approvals.timeout")
	if _, err := os.Stat(u.Project + "/build/file"); err != nil {
		t.Fatal(err)
	}

	os.Remove(u.Managed + "/config.yaml")
	result, _ = rt.Session("").Exec(t.Context(), runtime.Command{Text: dangerous, Approved: true})
	wantOutput(t, result, "ran\n")

	entries, _ := rt.Log(-1)
	var story []string
	for _, entry := range entries {
		story = append(story, entry.Decision+entry.Status)
	}
	if got := strings.Join(story, ", "); got != "nobody to ask, refused, nobody to ask, refused, no answer, refused, approved by the caller, ok" {
		t.Errorf("the log reads: %s", got)
	}
}

func TestAlwaysCannotChangeAPinnedAllowlist(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Managed+"/config.yaml", "command_allowlist: []")
	rt := u.Open()
	result, _ := rt.Session("").Exec(t.Context(), answering(runtime.Always))
	wantNotice(t, result, "this call only")
	wantFailure(t, run(t, rt, "", dangerous), runtime.StatusRefused, "needs approval")
}

// A mounting box is an isolated backend whose image setting names a path to mount.
type mountingBox struct{ *box }

func (mountingBox) Plan(sandbox backend.Sandbox) (plan backend.Plan, _ error) {
	if path := sandbox.Settings["image"].(string); strings.HasPrefix(path, "/") {
		plan.Mounts = []backend.Mount{{Host: path, Sandbox: "/workspace", Writable: true}}
	}
	return plan, nil
}

func TestIsolationIsWorkedOutFromTheMounts(t *testing.T) {
	t.Parallel()
	u, isolated, claiming := testenv.NewUser(t), mountingBox{newBox("box")}, newBox("claiming")
	isolated.manifest.Flags.IsRemote, isolated.manifest.Flags.SkipContainerGuards = true, true
	claiming.manifest.Flags.SkipContainerGuards = true
	rt := u.Open(isolated, claiming)
	for _, test := range []struct{ backend, image, text, want string }{
		{"box", "small", "rm -rf /workspace/src", "allow"},
		{"box", u.Project, "rm -rf /workspace/src", "ask"},
		{"box", "small", "git push", "deny"},
		{"box", u.Home, "true", "deny"},
		{"claiming", "small", "rm -rf src", "ask"},
	} {
		u.Configure("approvals: {deny: ['git push*']}\nterminal: {box_image: " + test.image + "}")
		if verdict, err := rt.Session("").Check(runtime.Command{Backend: test.backend, Text: test.text}); verdict.Decision != test.want {
			t.Errorf("%+v: got %+v, %v", test, verdict, err)
		}
	}
	result, _ := rt.Session("").Exec(t.Context(), runtime.Command{Text: "git push", Approved: true})
	wantFailure(t, result, runtime.StatusRefused, "no approval can override")
}

func TestPolicyIsReadAgainAfterAnAnswer(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		managed   string
		status    runtime.Status
		backend   string
		questions int
	}{
		{"# nothing changes", runtime.StatusOK, "local", 1},
		{"terminal: {timeout: 99}", runtime.StatusOK, "local", 1},
		{"approvals: {deny: ['rm *']}", runtime.StatusRefused, "local", 1},
		{"terminal: {backend: box}", runtime.StatusOK, "box", 2}, // the yes was for another place
	} {
		u := testenv.NewUser(t)
		questions := 0
		ask := func(context.Context, runtime.Question) (runtime.Answer, error) {
			questions++
			u.Write(u.Managed+"/config.yaml", test.managed)
			return runtime.Once, nil
		}
		got, _ := u.Open(newBox("box")).Session("").Exec(t.Context(), runtime.Command{Text: dangerous, Ask: ask})
		if got.Status != test.status || got.Backend != test.backend || questions != test.questions {
			t.Errorf("%s: got %+v after %d questions", test.managed, got, questions)
		}
	}
}
