package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/runtime"
)

func fetch[T any](s *served, path string) (value T) {
	s.t.Helper()
	noError(s.t, json.Unmarshal(s.call("GET", path, nil), &value))
	return value
}

func TestServeShowsAnotherProcesssCommandWhileItRuns(t *testing.T) {
	t.Parallel()
	a := author{testenv.NewUser(t)}
	a.Open() // to close what is left
	b := a.inProject("b")
	s := serve(a.User)
	// The loop also ends with the test, which removes the file.
	const text = "rm -rf build; while [ -e file ]; do sleep 0.02; done"
	awaitRunning := func() (session runtime.SessionActivity) {
		await(t, "the command is shown", func() bool {
			all := fetch[[]runtime.SessionActivity](s, "/v1/activity/sessions")
			if len(all) > 0 {
				session = all[0]
			}
			return len(session.Running) > 0
		})
		return session
	}

	ending := hermbox(b.User, "exec", "--approve", "--session", "agent", "--", text)
	noError(t, ending.Start())
	session := awaitRunning()
	running := session.Running[0]
	if !session.New || session.ID != "agent" || session.Workspace != b.Project || running.Command != text ||
		len(running.Approvals) != 1 || running.Approvals[0].Decision != "approved by the caller" {
		t.Errorf("while it runs, the session is %+v", session)
	}
	noError(t, os.Remove(b.Project+"/file"))
	noError(t, ending.Wait())
	items := fetch[[]runtime.Activity](s, "/v1/activity")
	if len(items) != 1 || items[0].Key != running.Key || items[0].Status != "ok" || len(items[0].Approvals) != 1 {
		t.Errorf("after its end, the items are %+v", items)
	}

	b.Write(b.Project+"/file", "")
	killed := hermbox(b.User, "exec", "--approve", "--session", "agent", "--", text)
	noError(t, killed.Start())
	awaitRunning()
	before := fetch[runtime.Versions](s, "/v1/watch")
	noError(t, killed.Process.Kill())
	_ = killed.Wait() // it reports the signal
	if after := fetch[runtime.Versions](s, "/v1/watch?timeout=60&since="+before.Cursor); after.Activity == before.Activity {
		t.Error("a watch did not see the kill")
	}
	if session := fetch[[]runtime.SessionActivity](s, "/v1/activity/sessions")[0]; len(session.Running) > 0 {
		t.Errorf("after the kill, the session is %+v", session)
	}
	if left := must(os.ReadDir(a.Profile + "/hermbox/running")); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

func TestAllowReachesACommandThatIsRunning(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Public, "listed.example", "wanted.example", "other.example")
		j.net.ServeWeb(t, sayHost)
		j.set("network_allow: [listed.example]")
		server := j.Open()
		monitor := server.Monitor()
		agent := j.Open().Session("agent")
		ended := make(chan runtime.Result, 1)
		go func() {
			result, _ := agent.Exec(t.Context(), command("jail", // the result holds the error
				"curl -sm 20 listed.example; until curl -sm 20 wanted.example; do sleep 0.1; done; curl -sm 20 other.example"))
			ended <- result
		}()

		var item runtime.Activity
		hosts := func() (all []string) {
			if items := must(monitor.Items(runtime.ActivityQuery{Session: "agent", Limit: 9})); len(items) > 0 {
				item = items[0]
			}
			for _, host := range item.Hosts {
				all = append(all, fmt.Sprint(host.Host, " ", host.Decision, " ", host.Entry, " ", host.Allowed))
			}
			return all
		}
		await(t, "the refusal is shown", func() bool {
			return slices.Contains(hosts(), "wanted.example refused wanted.example false") && item.Status == "running"
		})
		noError(t, server.AllowHost("wanted.example"))
		if result := <-ended; strings.Join(strings.Fields(result.Stdout), " ") != "listed.example wanted.example" {
			t.Errorf("the command got %+v", result)
		}
		for _, want := range []string{
			"listed.example allowed  false", "wanted.example refused wanted.example true",
			"wanted.example allowed  false", "other.example refused other.example false",
		} {
			if got := hosts(); !slices.Contains(got, want) {
				t.Errorf("the hosts are %q, without %q", got, want)
			}
		}
		access := must(monitor.Access(item.Sandbox, "", ""))
		if !slices.Equal(access.Hosts, []string{"listed.example", "wanted.example"}) || access.Next != nil {
			t.Errorf("in force is %+v, and next %+v", access, access.Next)
		}

		j.Write(j.Managed+"/config.yaml", "terminal: {network_allow: [listed.example]}")
		if err := server.AllowHost("other.example"); err == nil {
			t.Error("a host was added to the administrator's list")
		}
		if got := hosts(); !slices.Contains(got, "other.example refused  false") {
			t.Errorf("under the administrator's list, the hosts are %q", got)
		}
	})
}
