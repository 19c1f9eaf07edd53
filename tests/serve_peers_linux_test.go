package tests

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func TestServeSupervisesDocker(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	s, sandbox := supervise(t, u.User, "docker")
	if u.remains(sandbox) == 0 {
		t.Fatal("there is no container to close")
	}
	closeWithAJob(t, s, u.User, sandbox)
	if state := u.inspect().State; state.Running {
		t.Errorf("after the close, the container is %s", state.Status)
	}
}

func TestServeSupervisesSSH(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	s, sandbox := supervise(t, u.User, "ssh")
	closeWithAJob(t, s, u.User, sandbox)
	if isAlive(s, "left") {
		t.Error("the closed session's job runs on")
	}

	u.set("ssh_key: " + u.Home + "/missing")
	if checks := fetch[[]abi.Check](s, "/v1/backends/ssh/health"); !slices.ContainsFunc(checks, isFailed) {
		t.Errorf("without a key, the checks are %+v", checks)
	}
	u.set()
}

func isFailed(check abi.Check) bool { return !check.OK }

// startNamedJob has another process start a job, which leaves its pid in the sandbox under a name.
func startNamedJob(t *testing.T, s *served, u *testenv.User, name string) (id string) {
	var result runtime.Result
	text := "echo $$ >~/" + name + ".pid; echo started; exec sleep 600"
	noError(t, json.Unmarshal([]byte(author{u}.hermbox("exec", "--background", "--json", "--", text)), &result))
	await(t, "the job prints", func() bool {
		return strings.Contains(string(s.call("GET", "/v1/jobs/"+result.Job+"/tail", nil)), `"output":"started\n"`)
	})
	return result.Job
}

func isAlive(s *served, name string) bool {
	s.t.Helper()
	result := s.exec(map[string]any{"command": "read -r pid <~/" + name + ".pid || exit 9; kill -0 $pid"})
	if result.Status != runtime.StatusOK || result.ExitCode > 1 {
		s.t.Fatalf("asking after %s: %+v", name, result)
	}
	return result.ExitCode == 0
}

// supervise checks a backend's health, and kills one of two jobs.
func supervise(t *testing.T, u *testenv.User, backend string) (_ *served, sandbox string) {
	s := serve(u)
	if checks := fetch[[]abi.Check](s, "/v1/backends/"+backend+"/health"); len(checks) == 0 || slices.ContainsFunc(checks, isFailed) {
		t.Errorf("the checks are %+v", checks)
	}
	first := startNamedJob(t, s, u, "first")
	startNamedJob(t, s, u, "left")
	s.call("POST", "/v1/jobs/"+first+"/kill", nil)
	jobs := fetch[[]runtime.JobInfo](s, "/v1/jobs?recorded=true")
	if len(jobs) != 2 || jobs[0].State != "killed" || jobs[0].Ended.IsZero() || jobs[1].State != "running" ||
		jobs[1].Backend != backend {
		t.Fatalf("after the kill, the jobs are %+v", jobs)
	}
	if isAlive(s, "first") || !isAlive(s, "left") {
		t.Error("the kill did not end just the first job")
	}
	if access := fetch[runtime.AccessInForce](s, "/v1/access?sandbox="+jobs[1].Sandbox); !access.Recorded || access.Confinement != "remote" {
		t.Errorf("in force is %+v", access)
	}
	return s, jobs[1].Sandbox
}

func closeWithAJob(t *testing.T, s *served, u *testenv.User, sandbox string) {
	s.call("DELETE", "/v1/sessions?session=default&sandbox="+sandbox+"&workspace="+url.QueryEscape(u.Project), nil)
	if sessions := fetch[[]runtime.SessionActivity](s, "/v1/activity/sessions"); len(sessions) > 0 {
		t.Errorf("after the close, the sessions are %+v", sessions)
	}
	for _, job := range fetch[[]runtime.JobInfo](s, "/v1/jobs?recorded=true") {
		if job.State != "killed" {
			t.Errorf("after the close, a job is %+v", job)
		}
	}
}
