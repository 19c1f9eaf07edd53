package httpapi

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func get[T any](f *fixture, target string) (value T) {
	f.T.Helper()
	if err := json.Unmarshal([]byte(f.call("GET "+target, "").want(f.T, http.StatusOK, "").body), &value); err != nil {
		f.T.Fatal(err)
	}
	return value
}

// otherAgent returns another runtime of the same user, in a project of its own and with further variables.
func (f *fixture) otherAgent(env ...string) (_ *runtime.Runtime, project string) {
	options := f.Options()
	options.Dir, options.Environ = f.Home+"/other", slices.Concat(options.Environ, env)
	f.Write(options.Dir+"/file", "before\n")
	return f.OpenWith(options), options.Dir
}

func TestAnotherProjectsChangeIsShownAndUndone(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	f := start(t)
	const secret = "Zq81xK47vPw93mTn52Lb"
	f.Write(f.Home+"/other/.env", "ITS_TOKEN="+secret)
	agent, project := f.otherAgent()
	f.exec(object{"command": "echo ours >file", "backend": "jail"})
	session := agent.Session("")
	must(session.Exec(t.Context(), runtime.Command{Backend: "jail", Text: "echo after >file; cut -d= -f2 .env >>file"}))
	must(session.WriteFile(t.Context(), "new", strings.NewReader("x"), runtime.FileOptions{Backend: "jail"}))

	sessions := get[[]runtime.SessionActivity](f, "/v1/activity/sessions")
	i := slices.IndexFunc(sessions, func(s runtime.SessionActivity) bool { return s.Workspace == project })
	if len(sessions) != 2 || i < 0 || !strings.HasPrefix(sessions[i].Last.Command, "echo after") {
		t.Fatalf("the sessions are %+v", sessions)
	}
	activity := "/v1/activity?session=default&sandbox=" + sessions[i].Sandbox
	items := get[[]runtime.Activity](f, activity)
	if len(items) != 3 || items[0].Kind != "file" || items[0].Changed.ID != 2 || items[2].Changed.ID != 1 {
		t.Fatalf("the items are %+v", items)
	}
	diff := f.call("GET /v1/changes/1?diff=true&backend=jail&workspace="+url.QueryEscape(project), "")
	if diff.want(t, http.StatusOK, "+after"); strings.Contains(diff.body, secret) {
		t.Errorf("the diff has the project's secret: %s", diff.body)
	}

	f.call("POST /v1/undo", `{"id": 1, "workspace": ""}`).want(t, http.StatusBadRequest, "empty")
	for _, step := range []struct {
		request string
		undone  bool
	}{{`"id": 1`, true}, {`"redo": true`, false}} {
		f.call("POST /v1/undo", `{"workspace": "`+project+`", `+step.request+`}`).want(t, http.StatusOK, "")
		isBack := string(must(os.ReadFile(project+"/file"))) == "before\n"
		if items = get[[]runtime.Activity](f, activity); isBack != step.undone || items[2].Undone != step.undone || items[0].Undone {
			t.Errorf("after %s, the file is back: %v, and the items are %+v", step.request, isBack, items)
		}
	}
	if ours := string(must(os.ReadFile(f.Project + "/file"))); ours != "ours\n" {
		t.Errorf("the server's own project has %q", ours)
	}
}

func TestClosingOneProjectsSessionSparesTheOthers(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	for _, backend := range []string{"jail", "local"} {
		f := start(t)
		agent, project := f.otherAgent()
		ours := f.exec(object{"command": "sleep 600", "backend": backend, "background": true}).Job
		theirs := must(agent.Session("").Exec(t.Context(), runtime.Command{Backend: backend, Text: "sleep 600", Background: true})).Job
		sandbox := get[tail](f, "/v1/jobs/"+theirs+"/tail").Sandbox
		f.call("DELETE /v1/sessions?session=default&sandbox="+sandbox+"&workspace="+url.QueryEscape(project), "").want(t, http.StatusOK, "")
		running := slices.DeleteFunc(get[[]runtime.JobInfo](f, "/v1/jobs"), func(job runtime.JobInfo) bool { return job.State != "running" })
		if len(running) != 1 || running[0].ID != ours {
			t.Errorf("on %s, %+v run; want only %s", backend, running, ours)
		}
		f.call("POST /v1/jobs/"+ours+"/kill", "").want(t, http.StatusOK, "killed")
	}
}

func TestLongCommandsAreKeptOrSaidToBeCut(t *testing.T) {
	t.Parallel()
	f := start(t)
	const kept, secret = 64 << 10, "a-long-secret-value"
	for _, size := range []int{30_000, kept + 100, 300_000} {
		text := ": " + strings.Repeat("word ", size)[:size-2]
		job := f.exec(object{"command": text, "background": true}).Job
		item := get[[]runtime.Activity](f, "/v1/activity?limit=1")[0]
		jobs := get[[]runtime.JobInfo](f, "/v1/jobs")
		listed, want := jobs[len(jobs)-1], text[:min(size, kept)]
		if item.Command != want || item.Cut != size-len(want) || item.Job != job || listed.Command != want || listed.Cut != item.Cut {
			t.Errorf("of %d bytes, the item has %d and lacks %d, and the job has %d and lacks %d",
				size, len(item.Command), item.Cut, len(listed.Command), listed.Cut)
		}
		if one := get[tail](f, "/v1/jobs/"+job+"/tail"); len(one.Command)+one.Cut != size {
			t.Errorf("of %d bytes, the job alone has %d and lacks %d", size, len(one.Command), one.Cut)
		}
	}

	f.exec(object{"command": ": " + secret})
	f.call("GET /v1/activity?limit=1", "").want(t, http.StatusOK, secret)
	f.Write(f.Profile+"/.env", "SOME_TOKEN="+secret)
	for _, target := range []string{"activity", "activity/sessions", "log"} {
		if strings.Contains(f.call("GET /v1/"+target, "").want(t, http.StatusOK, runtime.Mask).body, secret) {
			t.Errorf("%s shows what has since become a secret", target)
		}
	}
}

func TestActivityIsMaskedWithItsOwnProjectsSecrets(t *testing.T) {
	t.Parallel()
	f := start(t)
	agent, project := f.otherAgent()
	const secret = "zq81xk47vpw93mtn52lb"
	f.Write(project+"/"+secret+"/file", "")
	must(agent.Session("").Exec(t.Context(), runtime.Command{Text: "cd " + secret}))
	// The gateway knows no secrets, so it logs a host as it was asked for.
	host := secret + ".example"
	refusal := must(json.Marshal(object{
		"v": 1, "time": time.Now(), "kind": "network", "workspace": project, "decision": "refused",
		"host": host, "rules": []string{host},
	}))
	log := f.Profile + "/hermbox/log/journal.jsonl"
	f.Write(log, string(must(os.ReadFile(log)))+string(refusal)+"\n")

	for _, dir := range []string{project, f.Profile} {
		f.Write(dir+"/.env", "ITS_TOKEN="+secret)
		for _, target := range []string{"activity", "activity/sessions", "log"} {
			got := f.call("GET /v1/"+target, "").want(t, http.StatusOK, runtime.Mask)
			if strings.Contains(got.body, secret) {
				t.Errorf("%s shows a secret of %s: %s", target, dir, got.body)
			}
		}
		f.Write(dir+"/.env", "")
	}
}

func TestSessionThatWasOnlyRefusedIsListed(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.exec(object{"command": "true", "session": "closed"})
	for _, session := range []string{"closed", "refused"} {
		f.exec(object{"command": "rm -rf build", "session": session})
	}
	f.call("DELETE /v1/sessions?session=closed", "").want(t, http.StatusOK, "")
	all := get[[]runtime.SessionActivity](f, "/v1/activity/sessions")
	if len(all) != 1 || all[0].ID != "refused" || !all[0].New || all[0].Last.Status != "refused" || all[0].Workspace != f.Project {
		t.Errorf("the sessions are %+v", all)
	}
}

func TestWatchWakesForEachKindOfChange(t *testing.T) {
	t.Parallel()
	f := start(t)
	agent, project := f.otherAgent()
	run := func(command runtime.Command) { must(agent.Session("s").Exec(t.Context(), command)) }
	wakes := func(what string, part func(runtime.Versions) string, change func()) {
		t.Helper()
		before := get[runtime.Versions](f, "/v1/watch")
		if again := get[runtime.Versions](f, "/v1/watch?timeout=0.01&since="+before.Cursor); again != before {
			t.Errorf("before %s, %v became %v", what, before, again)
		}
		change()
		if after := get[runtime.Versions](f, "/v1/watch?timeout=60&since="+before.Cursor); part(after) == part(before) {
			t.Errorf("after %s, %v became %v", what, before, after)
		}
	}
	activity := func(v runtime.Versions) string { return v.Activity }
	records := func(v runtime.Versions) string { return v.Records }
	config := func(v runtime.Versions) string { return v.Config }

	wakes("a command", activity, func() { run(runtime.Command{Text: "true"}) })
	wakes("a job's start", records, func() {
		run(runtime.Command{Text: "until [ -e " + project + "/end ]; do sleep 0.02; done; exit 3", Background: true})
	})
	f.call("GET /v1/jobs?recorded=true", "").want(t, http.StatusOK, `"state":"running"`)
	wakes("a job's end", records, func() { f.Write(project+"/end", "") })
	f.call("GET /v1/jobs?recorded=true", "").want(t, http.StatusOK, `"state":"exited","exit_code":3`)
	wakes("a close", records, func() { _ = agent.Session("s").Close(t.Context()) })
	wakes("a setting", config, func() { f.Configure("terminal: {timeout: 7}") })
	wakes("a broken file", config, func() { f.Configure("terminal: [") })
	wakes("its repair", config, func() { f.Configure("terminal: {timeout: 7}") })
}

func TestWatchDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	f := start(t, func(s *Server) { s.grace = time.Hour })
	get[runtime.Versions](f, "/v1/watch")
	ctx, cancel := f.server.whileServing(t.Context(), time.Hour)
	defer cancel()
	if err := ctx.Err(); err != nil {
		t.Fatal(err)
	}
	if err := f.stop(); err != nil {
		t.Fatal(err)
	}
	await(t, "the wait ends", func() bool { return ctx.Err() != nil })
}

func TestRecordedJobsAskNoSandbox(t *testing.T) {
	t.Parallel()
	f := start(t)
	end := f.Root + "/end"
	f.exec(object{"command": "until [ -e " + end + " ]; do sleep 0.02; done; echo $HOME", "backend": "fake", "background": true})
	f.Write(end, "")
	await(t, "the job ends", func() (found bool) {
		_ = filepath.WalkDir(f.Root, func(path string, _ os.DirEntry, _ error) error { // files come and go
			found = found || filepath.Base(path) == "done"
			return nil
		})
		return found
	})
	get[runtime.Versions](f, "/v1/watch")
	f.call("GET /v1/jobs?recorded=true", "").want(t, http.StatusOK, `"state":"running"`)
	f.call("GET /v1/jobs", "").want(t, http.StatusOK, `"state":"exited"`)
}

func TestAccessIsWhatTheLastCommandWasGiven(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	f := start(t)
	f.Write(f.Home+"/shared/file", "")
	f.Configure("terminal: {jail_read: ['~/shared'], jail_hide: [file]}")
	agent, project := f.otherAgent("TERMINAL_JAIL_NETWORK=true")
	must(agent.Session("").Exec(t.Context(), runtime.Command{Backend: "jail", Text: "true"}))

	sandbox := get[[]runtime.SessionActivity](f, "/v1/activity/sessions")[0].Sandbox
	got := get[runtime.AccessInForce](f, "/v1/access?sandbox="+sandbox)
	if !got.Recorded || !got.AnyHost || got.CanAllow || !slices.Equal(got.Write, []string{project}) ||
		!slices.Equal(got.Read, []string{f.Home + "/shared"}) || !slices.Contains(got.Hidden, project+"/file") {
		t.Errorf("in force is %+v", got)
	}
	if got.Next == nil || got.Next.AnyHost || got.Next.Network != "no host" {
		t.Errorf("next is %+v", got.Next)
	}

	f.Configure("terminal: {jail_network: true, jail_read: ['~/shared'], jail_hide: [file]}")
	if got = get[runtime.AccessInForce](f, "/v1/access?sandbox="+sandbox); got.Next != nil {
		t.Errorf("with the same settings, next is %+v", got.Next)
	}
	if own := get[runtime.AccessInForce](f, "/v1/access?backend=jail"); own.Recorded || !slices.Equal(own.Write, []string{f.Project}) {
		t.Errorf("the server's own is %+v", own)
	}
}

func (f *fixture) backend(name string) runtime.BackendInfo {
	all := get[[]runtime.BackendInfo](f, "/v1/backends")
	return all[slices.IndexFunc(all, func(b runtime.BackendInfo) bool { return b.Name == name })]
}

func TestDescriptionAndWarningsFollowTheFiles(t *testing.T) {
	t.Parallel()
	f := start(t)
	for config, want := range map[string]string{
		"{}": "with no network", "{jail_network: true}": "with the whole network", "{network_allow: [a.example]}": "allowed hosts",
	} {
		f.Configure("terminal: " + config)
		if got := f.backend("jail").Description; !strings.HasSuffix(got, want) {
			t.Errorf("with %s the jail is %q", config, got)
		}
	}
	f.Write(f.Managed+"/config.yaml", "terminal: {backend: jail}")
	f.call("GET /v1/status", "").want(t, http.StatusOK, `"warnings":[]`)
	f.Write(f.Managed+"/config.yaml", "terminal: {backend: [")
	f.call("GET /v1/status", "").want(t, http.StatusOK, "its last good copy stays in force")
}

func TestBackendThatWouldRefuseIsNotReady(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	notReady := func(f *fixture, name, words string) {
		t.Helper()
		if health := f.backend(name).Health; health.State != "not ready" || !strings.Contains(health.Problem.Message, words) {
			t.Errorf("%s is %+v, want a problem with %q", name, health, words)
		}
		isFault := func(check abi.Check) bool { return !check.OK && strings.Contains(check.Detail, words) }
		if checks := get[[]abi.Check](f, "/v1/backends/"+name+"/health"); !slices.ContainsFunc(checks, isFault) {
			t.Errorf("the checks of %s are %+v, want a fault with %q", name, checks, words)
		}
	}
	f := start(t)
	if health := f.backend("jail").Health; health.State != "ready" {
		t.Errorf("in a project the jail is %+v", health)
	}
	notReady(f, "daytona", "DAYTONA_API_KEY")
	notReady(start(t, func(s *Server) {
		options := f.Options()
		options.Dir = f.Home
		s.runtime = f.OpenWith(options)
	}), "jail", "the workspace would be")
}

func TestDeliveryIsFoundBehindManyCommands(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.Write(f.Project+"/report.txt", "text")
	f.call("POST /v1/media", `{"text": "MEDIA:`+f.Project+`/report.txt"}`).want(t, http.StatusOK, "delivered")
	log := f.Profile + "/hermbox/log/journal.jsonl"
	command := `{"v":1,"time":"2026-01-01T00:00:00Z","kind":"command","command":"true"}` + "\n"
	f.Write(log, string(must(os.ReadFile(log)))+strings.Repeat(command, 505))
	if all := f.call("GET /v1/log?limit=500", ""); strings.Contains(all.body, "report.txt") {
		t.Fatal("the delivery is among the newest entries")
	}
	f.call("GET /v1/log?limit=12&kind=delivery", "").want(t, http.StatusOK, "report.txt")
}
