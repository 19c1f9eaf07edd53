package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

func (a author) startJob(text string) string {
	a.T.Helper()
	return a.hermbox("exec", "--session", "work", "--approve", "--background", "--", text)
}

// startSleeper returns a job that has printed "up", and goes on running.
func (a author) startSleeper() string {
	a.T.Helper()
	id := a.startJob(`echo up; touch up; sleep 300`)
	a.work(`until [ -e up ]; do sleep 0.05; done; rm up`)
	return id
}

func (a author) jobs() (all []runtime.JobInfo) {
	a.T.Helper()
	noError(a.T, json.Unmarshal([]byte(a.hermbox("jobs", "list", "--json")), &all))
	return all
}

func (a author) wantJob(id, state, log string) {
	a.T.Helper()
	var got struct{ State, Output string }
	noError(a.T, json.Unmarshal([]byte(a.hermbox("jobs", "logs", "--json", id)), &got))
	if got.State != state || got.Output != log {
		a.T.Errorf("want a job that is %s and printed %q, got %+v", state, log, got)
	}
}

func (a author) awaitJob(id string, status int) {
	a.T.Helper()
	a.exits(status, hermbox(a.User, "jobs", "wait", "--timeout", "60", id))
}

// killsSleeper uses each command on a job of [author.startSleeper].
func (a author) killsSleeper(id string) {
	a.T.Helper()
	a.wantJob(id, "running", "up\n")
	a.hermbox("jobs", "kill", id)
	a.awaitJob(id, 143)
	a.wantJob(id, "killed", "up\n")
}

func TestJobThatRanIsListedWheneverHermboxIsKilled(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, a author, _ string) {
		a.killAtRandom(func(round int) []string {
			return []string{"exec", "--session", "work", "--background", "--", fmt.Sprintf("touch ran.%d; exec sleep 300", round)}
		}, func(int) {})
		var want []string
		for _, job := range a.jobs() {
			switch job.State {
			case "running":
				name, _, _ := strings.Cut(strings.TrimPrefix(job.Command, "touch "), ";")
				want = append(want, name)
			case "not_started":
				a.awaitJob(job.ID, 125)
			default:
				t.Errorf("%+v", job)
			}
		}
		got := strings.Fields(a.work(fmt.Sprintf(`until ls %s >/dev/null 2>&1; do sleep 0.05; done; sleep 0.3; ls`, strings.Join(want, " "))))
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("these ran: %q; these are listed as running: %q", got, want)
		}
	})
}

// unreliable fails the requests that a test chooses, before or after they take effect.
type unreliable struct {
	*fakebackend.Backend
	fails func() (before, after bool)
}

func (u *unreliable) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (status int, err error) {
	before, after := u.fails()
	if !before {
		status, err = u.Backend.Execute(ctx, sandbox, command)
	}
	if before || after {
		return 0, abi.Errorf(abi.Unreachable, "bad gateway")
	}
	return status, err
}

func TestJobWhoseStartIsNotAnswered(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		arrives, staysDown bool
		want               string
	}{{false, false, ""}, {true, false, "exited"}, {false, true, "not_started"}, {true, true, "exited"}} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			t.Parallel()
			r := newFakeRemote(t, abi.Simple)
			var mu sync.Mutex
			armed := true
			b := &unreliable{r.fake, func() (before, after bool) {
				mu.Lock()
				defer mu.Unlock()
				// The first request that follows the record is the start.
				if !armed || len(must(filepath.Glob(r.Profile+"/hermbox/sandboxes/*/jobs/*.json"))) == 0 {
					return false, false
				}
				armed = test.staysDown
				before, test.arrives = !test.arrives, false
				return before, true
			}}
			r.rt = sync.OnceValue(func() *runtime.Runtime { return r.Open(b) })
			result := r.exec(runtime.Command{Text: "touch ~/ran", Background: true})
			if test.staysDown {
				wantNotice(t, result, "whether it runs")
				if jobs := must(r.rt().Jobs(t.Context())); jobs[0].State != "unknown" {
					t.Errorf("while nothing can be seen: %+v", jobs)
				}
			}
			mu.Lock()
			armed = false
			mu.Unlock()

			state := ""
			if result.Error == nil {
				state = must(r.rt().WaitJob(t.Context(), result.Job)).State
			} else if jobs := must(r.rt().Jobs(t.Context())); len(jobs) > 0 {
				t.Errorf("a job that failed is listed: %+v", jobs)
			}
			_, err := os.Stat(r.fake.Home + "/ran")
			if ran := err == nil; ran != (state == "exited") || test.want != "exited" && state != test.want {
				t.Errorf("the job is %q, and ran: %v; %+v, %v", state, ran, result, result.Error)
			}
		})
	}
}

func TestJobsOnAFullProfile(t *testing.T) {
	t.Parallel()
	a := author{testenv.NewUser(t)}
	if err := syscall.Mount("tmpfs", a.Profile, "tmpfs", 0, "size=256k"); err != nil {
		t.Skip("a small disk cannot be mounted: ", err)
	}
	t.Cleanup(func() { noError(t, syscall.Unmount(a.Profile, syscall.MNT_DETACH)) })
	id := a.startSleeper()
	if os.WriteFile(a.Profile+"/filler", make([]byte, 256<<10), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	_, stderr := a.exits(125, hermbox(a.User, "exec", "--background", "--", "touch ran"))
	if !strings.Contains(stderr, "was not started") || len(a.jobs()) != 1 {
		t.Errorf("%s, with %+v", stderr, a.jobs())
	}
	a.killsSleeper(id)
	if got := a.work(`ls; ls -A ~/.hermbox-jobs | wc -l`); got != "1" {
		t.Errorf("the job ran, or left its directory: %q", got)
	}
}

func TestJobsAfterSettingsChange(t *testing.T) {
	changes := map[string][]string{
		"local":   {"timeout: soon"},
		"jail":    {"jail_network: true", "jail_network: false", "jail_write: [/absent, ~/.hermes]", "jail_network: perhaps"},
		"docker":  {"container_memory: 300", "container_cpu: -1", "docker_image: 'Not An Image'", "docker_volumes: [nonsense]"},
		"ssh":     {"ssh_port: 1", "ssh_user: noisy", "ssh_key: /absent", "ssh_port: none"},
		"daytona": {"container_memory: lots", "daytona_api_url: 'http://127.0.0.1:1'"},
	}
	onEveryTransport(t, func(_ *testing.T, a author, backend string) {
		config := "terminal:\n"
		if text, err := os.ReadFile(a.Profile + "/config.yaml"); err == nil {
			config = string(text)
		}
		defer a.Configure(config)
		for _, change := range changes[backend] {
			a.Configure(config)
			id := a.startSleeper()
			a.Configure(withKeys(config, []string{change}))
			elsewhere := *a.User
			elsewhere.Environ = append(slices.Clone(a.Environ), "DOCKER_HOST=unix://"+a.Root+"/another")
			author{&elsewhere}.killsSleeper(id)
		}
	})
}

func TestJobRecordHoldsNoSecretAndSendsNoNewOne(t *testing.T) {
	t.Parallel()
	a := userOn(t, "daytona")
	id := a.startSleeper()
	noError(t, filepath.WalkDir(a.Profile+"/hermbox/sandboxes", func(path string, _ fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), fakevendors.Token) {
			t.Errorf("%s holds the key", path)
		}
		return err
	}))
	config := fileText(a.Profile + "/config.yaml")
	a.Configure(withKeys(config, []string{"daytona_api_url: 'http://127.0.0.1:1'"}))
	cmd := hermbox(a.User, "jobs", "kill", id)
	cmd.Env = append(cmd.Env, "DAYTONA_API_KEY=a-key-for-the-new-address")
	if _, stderr := a.exits(1, cmd); !strings.Contains(stderr, "another address") {
		t.Error(stderr)
	}
	a.killsSleeper(id)
	a.Configure(config)
}

func TestJobOutlivesItsFiles(t *testing.T) {
	onEveryTransport(t, func(_ *testing.T, a author, backend string) {
		if backend == "docker" || backend == "jail" { // the others share this machine's
			// A jail's /tmp also holds the way to the test's own directories, and to tools on its PATH.
			id := a.startJob(`echo before; cd "${TMPDIR:-/tmp}" && rm -rf ./[!T]* ./.[!.]* 2>/dev/null; echo after; exit 3`)
			a.awaitJob(id, 3)
			a.wantJob(id, "exited", "before\nafter\n")
		}
		a.awaitJob(a.startJob(`rm -r ~/.hermbox-jobs/.hermbox-job.$HERMBOX_CALL || exit; sleep 0.2; seq 100000 && exit 4`), 4)
	})
}

func TestDockerJobFillsItsDisks(t *testing.T) {
	t.Parallel()
	a := author{newDockerUser(t, "docker_extra_args: [--tmpfs, '/tmp:size=1m', --tmpfs, '/root:size=1m']").User}
	const fill = `head -c 2M /dev/zero 2>/dev/null >%s/filler || echo full; exit 3`
	id := a.startJob(fmt.Sprintf(fill, "/tmp"))
	a.awaitJob(id, 3)
	a.wantJob(id, "exited", "full\n")
	id = a.startJob(fmt.Sprintf(fill, "/root"))
	a.awaitJob(id, 3)
	a.wantJob(id, "exited", "[... the rest was removed from the sandbox's disk, or could not be written to it ...]\n")
	a.awaitJob(a.startJob(`exit 5`), 5)
}

func TestDockerJobOfAUserWhoCannotWriteTmp(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	api, ctx := u.engine.Client, t.Context()
	base := must(api.ContainerCreate(ctx, &container.Config{Image: testhost.Image, Cmd: []string{"chmod", "755", "/tmp"}}, nil, nil, nil, "")).ID
	noError(t, api.ContainerStart(ctx, base, container.StartOptions{}))
	await(t, "the image is ready", func() bool { return !must(api.ContainerInspect(ctx, base)).State.Running })
	must(api.ContainerCommit(ctx, base, container.CommitOptions{Reference: "hermbox-test:closed-tmp", Changes: []string{"USER 1500"}}))
	noError(t, api.ContainerRemove(ctx, base, container.RemoveOptions{}))
	u.set("docker_image: hermbox-test:closed-tmp")

	a := author{u.User}
	id := a.startJob(`id -u`)
	a.awaitJob(id, 0)
	a.wantJob(id, "exited", "1500\n")
}

func TestDockerJobsAcrossARestartOfTheEngine(t *testing.T) {
	for _, persistent := range []bool{true, false} {
		u := newDockerUser(t, fmt.Sprint("container_persistent: ", persistent))
		a := author{u.User}
		// It must end unobserved, and a quick job is seen to end as it is started.
		ended, cut := a.startJob(`until [ -e go ]; do sleep 0.05; done; echo result; exit 3`), a.startSleeper()
		a.work(`touch go; until [ -e "$(echo ~/.hermbox-jobs/.*/done)" ]; do sleep 0.05; done`)
		if !persistent {
			noError(t, u.engine.Client.ContainerKill(t.Context(), u.sandbox(), "KILL"))
			a.awaitJob(ended, 125)
			continue
		}
		restart := u.engine.Stop(t)
		if jobs := a.jobs(); jobs[0].State != "unknown" || jobs[1].State != "unknown" {
			t.Errorf("while the engine is down: %+v", jobs)
		}
		restart()
		a.awaitJob(ended, 3)
		a.wantJob(ended, "exited", "result\n")
		a.wantJob(cut, "lost", "up\n[... the rest was lost with the job's sandbox ...]\n")
	}
}

// The record and the directory are as the first release left them, while the job ran.
func TestJobOfFormat1ThatStillRuns(t *testing.T) {
	t.Parallel()
	a := userOn(t, "local")
	dir := a.Root + "/hermbox-job.wPX431"
	a.Write(dir+"/log.0", "up\n")
	const tag = "G3WLZAUVFT27NJBHETSSULAGF7"
	supervisor := a.command("bash", "-c", `set -m; HERMBOX_CALL=$1 sleep 300 & echo $!; set +m; wait $!; echo $? >"$0/status"; : >"$0/done"`, dir, tag)
	stdout := must(supervisor.StdoutPipe())
	a.background(supervisor)
	var shell int
	must(fmt.Fscan(stdout, &shell))
	birth := strings.Fields(fileText(fmt.Sprintf("/proc/%d/stat", supervisor.Process.Pid)))[21]
	sandbox := filepath.Dir(must(filepath.Glob(a.Profile + "/hermbox/sandboxes/*/sandbox.json"))[0])
	a.Write(sandbox+"/jobs/job-g3wlzauvft.json", fmt.Sprintf(`{"format":1,"data":{"id":"job-g3wlzauvft","sandbox":%q,
		"session":"default","command":"sleep 300","started":%q,"state":"running","exit_code":0,"collected":false,
		"process":{"tag":%q,"dir":%q,"supervisor":%d,"birth":%q,"shell":%d}}}`,
		filepath.Base(sandbox), time.Now().Format(time.RFC3339), tag, dir, supervisor.Process.Pid, birth, shell))
	a.killsSleeper("job-g3wlzauvft")
}
