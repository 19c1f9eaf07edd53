package tests

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/acmebox"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// inProject returns the same user, at work in another folder.
func (a author) inProject(name string) author {
	other := *a.User
	other.Project = a.Home + "/" + name
	other.Write(other.Project+"/file", "")
	return author{&other}
}

func (a author) runningJobs() (commands []string) {
	var jobs []runtime.JobInfo
	noError(a.T, json.Unmarshal([]byte(a.hermbox("jobs", "list", "--json")), &jobs))
	for _, job := range jobs {
		if job.State == "running" {
			commands = append(commands, strings.TrimPrefix(job.Command, "sleep 300 # "))
		}
	}
	slices.Sort(commands)
	return commands
}

func TestClosingASessionSparesItsNamesakes(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	a := author{testenv.NewUser(t)}
	a.Open() // to close what is left
	b := a.inProject("b")
	for _, backend := range []string{"local", "jail"} {
		a.hermbox("exec", "--backend", backend, "--background", "--", "sleep 300 # a-"+backend)
		b.hermbox("exec", "--backend", backend, "--background", "--", "sleep 300 # b-"+backend)
	}
	for _, step := range []struct {
		flags   []string
		status  int
		running string
	}{
		{nil, 0, "[a-jail b-jail b-local]"},
		{nil, 1, "[a-jail b-jail b-local]"},
		{[]string{"--backend", "jail"}, 0, "[b-jail b-local]"},
		{[]string{"--backend", "jail"}, 1, "[b-jail b-local]"},
		{[]string{"--all"}, 0, "[b-local]"},
	} {
		a.exits(step.status, hermbox(a.User, append([]string{"sessions", "close", "default"}, step.flags...)...))
		if got := fmt.Sprint(a.runningJobs()); got != step.running {
			t.Errorf("after closing with %q, %s run; want %s", step.flags, got, step.running)
		}
	}

	a.hermbox("exec", "--backend", "jail", "--session", "build", "--", "true")
	b.exits(1, hermbox(b.User, "sessions", "close", "build"))
	a.hermbox("sessions", "close", "build")
	a.hermbox("sessions", "purge")
}

func TestWithdrawingAPluginStrandsNoSandbox(t *testing.T) {
	t.Parallel()
	a := author{userOfFormat1(t)}
	server := startAcmebox(a.User)
	rt := a.Open()
	state := func() string {
		for _, sandbox := range must(rt.Sandboxes()) {
			if sandbox.Backend == "acmebox" {
				return sandbox.State
			}
		}
		return "gone"
	}
	for _, step := range []struct {
		args   string
		status int
		state  string
	}{
		{"exec -- touch kept", 0, "running"},
		{"plugins disable acmebox --keep-sandboxes", 0, "running"},
		{"plugins enable acmebox --yes", 0, "running"},
		{"plugins disable acmebox", 0, "stopped"},
		{"plugins remove acmebox", 1, "stopped"},
		{"plugins enable acmebox --yes", 0, "stopped"},
		{"exec -- ls kept", 0, "running"},
		{"plugins remove acmebox --purge", 0, "gone"},
	} {
		a.exits(step.status, hermbox(a.User, strings.Fields(step.args)...))
		if got := state(); got != step.state || (len(server.Boxes()) > 0) != (got == "running") {
			t.Fatalf("after %s the sandbox is %s, and the service has %q", step.args, got, server.Boxes())
		}
	}
}

func startAcmebox(u *testenv.User) *acmebox.Server {
	server := must(acmebox.Start("127.0.0.1:0", pluginToken, u.T.TempDir()))
	u.T.Cleanup(server.Close)
	u.Write(u.Profile+"/.env", "ACMEBOX_TOKEN="+pluginToken)
	u.Configure("terminal: {backend: acmebox, acmebox_url: '" + server.URL + "'}")
	return server
}
