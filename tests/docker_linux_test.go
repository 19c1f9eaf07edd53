package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/docker"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

// A dockerUser is a user of the test engine, with a resident runtime.
type dockerUser struct {
	*testenv.User
	engine *testhost.Engine
	rt     *runtime.Runtime
}

// newDockerUser takes further keys of terminal, one to a line.
func newDockerUser(t testing.TB, keys ...string) *dockerUser {
	return newEngineUser(t, testhost.Docker(t), keys...)
}

func newEngineUser(t testing.TB, engine *testhost.Engine, keys ...string) *dockerUser {
	u := &dockerUser{engine: engine, User: testenv.NewUser(t)}
	u.Environ = append(u.Environ, u.engine.Env())
	u.set(keys...)
	u.rt = u.Open(docker.New())
	t.Cleanup(func() {
		sandboxes, _ := u.rt.Sandboxes()
		for _, sandbox := range sandboxes {
			_ = u.rt.RemoveSandbox(context.Background(), sandbox.ID, true) // the engine goes too, in the end
		}
	})
	return u
}

func (u *dockerUser) set(keys ...string) {
	u.Configure(withKeys(u.engine.Config(), keys))
	if u.rt != nil {
		_ = u.rt.Reload() // the next command reports any error
	}
}

// withKeys adds lines under terminal, in place of any for the same keys.
func withKeys(config string, keys []string) string {
	for _, line := range keys {
		name, _, _ := strings.Cut(line, ":")
		config = regexp.MustCompile("(?m)^  "+name+":.*\n").ReplaceAllString(config, "") + "  " + line + "\n"
	}
	return config
}

func (u *dockerUser) exec(text string) runtime.Result { return attempt(u.rt, "", text) }

func (u *dockerUser) prints(text, want string) {
	u.T.Helper()
	wantOutput(u.T, u.exec(text), want)
}

func (u *dockerUser) sandbox() string {
	all := must(u.rt.Sandboxes())
	return all[slices.IndexFunc(all, func(s runtime.SandboxInfo) bool { return s.Backend == "docker" })].ID
}

func (u *dockerUser) inspect() container.InspectResponse {
	return must(u.engine.Client.ContainerInspect(context.Background(), u.sandbox()))
}

// remains counts the containers, volumes and images that the engine has of a sandbox.
func (u *dockerUser) remains(id string) int {
	named := filters.NewArgs(filters.Arg("name", id))
	copies := image.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", "hermbox.sandbox="+id))}
	return len(must(u.engine.Client.ImageList(u.T.Context(), copies))) +
		len(must(u.engine.Client.ContainerList(u.T.Context(), container.ListOptions{All: true, Filters: named}))) +
		len(must(u.engine.Client.VolumeList(u.T.Context(), volume.ListOptions{Filters: named})).Volumes)
}

// attempt runs a command that may fail, on the configured backend.
func attempt(rt *runtime.Runtime, session, text string) runtime.Result {
	result, _ := rt.Session(session).Exec(context.Background(), command("", text)) // the result holds the error
	return result
}

func wantOutput(t testing.TB, result runtime.Result, want string) {
	t.Helper()
	if result.Status != runtime.StatusOK || strings.TrimSpace(result.Stdout) != want {
		t.Errorf("want the output %q; got %+v, error %v", want, result, result.Error)
	}
}

func wantFailure(t testing.TB, result runtime.Result, kind abi.Kind, words string) {
	t.Helper()
	if result.Error == nil || result.Error.Kind != kind || !strings.Contains(result.Error.Message, words) || result.Error.Hint == "" {
		t.Errorf("want an error of kind %s with %q and a hint; got %#v in %+v", kind, words, result.Error, result)
	}
}

func wantNotice(t testing.TB, result runtime.Result, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(result.Notices, "\n"), words) {
		t.Errorf("want a notice with %q; got %+v, error %v", words, result, result.Error)
	}
}

// keepTheirOwnState runs 50 sessions at once, all of them busy at the same moment.
func keepTheirOwnState(t *testing.T, rt *runtime.Runtime) {
	dir := strings.TrimSpace(attempt(rt, "", "mktemp -d -p ~").Stdout)
	var sessions sync.WaitGroup
	for i := range 50 {
		sessions.Go(func() {
			name := fmt.Sprint("s", i)
			wantOutput(t, attempt(rt, name, fmt.Sprintf(`mkdir %[1]s/%[2]s && cd %[1]s/%[2]s && export WHO=%[2]s
				until set -- ../*; (($# == 50)); do sleep 1; done`, dir, name)), "")
			wantOutput(t, attempt(rt, name, `echo "$WHO ${PWD##*/}"`), name+" "+name)
		})
	}
	sessions.Wait()
	if sandboxes := must(rt.Sandboxes()); len(sandboxes) != 1 {
		t.Errorf("the sessions used %d sandboxes", len(sandboxes))
	}
}

func TestDockerConforms(t *testing.T) {
	t.Parallel()
	conformOrSample(t, newDockerUser(t).rt, "docker")
}

func TestDockerServesFiftySessions(t *testing.T) {
	t.Parallel()
	keepTheirOwnState(t, newDockerUser(t).rt)
}

func TestDockerIsHardened(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "container_memory: 256", "container_cpu: 0.5", "docker_shm_size: 32m", "docker_network: false")
	u.prints(`echo "$PWD $HOME"; cat /proc/1/comm; ls /sys/class/net`, "/workspace /root\ndocker-init\nlo")
	// CHOWN, DAC_OVERRIDE, FOWNER, SETGID and SETUID.
	u.prints(`grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status`, "CapBnd:\t00000000000000cb\nNoNewPrivs:\t1")
	u.prints(`grep -Ec '^tmpfs (/tmp|/var/tmp|/run) .*nosuid' /proc/mounts; grep -c '/dev/shm .*size=32768k' /proc/mounts`, "3\n1")
	u.prints(`for dir in /tmp /var/tmp /run; do cp /bin/true $dir; $dir/true; echo $?; done`, "0\n126\n126")
	u.prints(`cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes pids.max pids/pids.max; cut -d' ' -f1 cpu.max cpu/cpu.cfs_quota_us`,
		"268435456\n2048\n50000")
}

func TestDockerSetuidGainsNothing(t *testing.T) {
	t.Parallel()
	const user = "docker_extra_args: [--user, tester]"
	u := newDockerUser(t, user)
	u.prints(`setuid-id -u; touch ~/a /workspace/a && echo writable`, "1000\nwritable")
	u.set("docker_extra_args: [-u, '1234:5', --read-only]", "container_persistent: false")
	u.prints(`setuid-id -u; stat -c %u:%g ~ /workspace`, "1234\n1234:5\n1234:5")
	u.set(user, "docker_snap_compat: true")
	u.prints(`setuid-id -u; cat /proc/1/comm`, "0\nbash")
}

func TestDockerRunsAsTheHostUser(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "docker_run_as_host_user: true", "container_persistent: false")
	u.prints(`echo "$(id -u):$(id -g)"; grep CapBnd /proc/self/status`, fmt.Sprintf("%d:%d\nCapBnd:\t000000000000000b", os.Getuid(), os.Getgid()))
}

func TestDockerExtraArgsTakeEffect(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, `docker_extra_args: [--hostname=box, --add-host, "db=192.0.2.7", --dns, 192.0.2.53, --dns-search, example.test, `+
		`-e, A=1, -w, /srv/app, --read-only, --tmpfs, "/scratch:size=1m", --ulimit, nofile=999, --group-add, "77", --cap-drop, chown, `+
		`--cap-add, CAP_KILL, --pids-limit, "100", -l, team=blue, --device, "/dev/zero:/dev/nought", -p, "127.0.0.1:8123:80"]`)
	u.prints(`echo $HOSTNAME $A $PWD $(ulimit -n) $(id -G); grep -w db /etc/hosts; sort /etc/resolv.conf | grep -E '^(names|sea)'
		touch /a || touch /scratch/a && ls /scratch /dev/nought; grep CapBnd /proc/self/status`,
		"box 1 /srv/app 999 0 77\n192.0.2.7\tdb\nnameserver 192.0.2.53\nsearch example.test\n/dev/nought\n\n/scratch:\na\nCapBnd:\t00000000000000ea")
	if c := u.inspect(); *c.HostConfig.PidsLimit != 100 || c.Config.Labels["team"] != "blue" || c.NetworkSettings.Ports["80/tcp"][0].HostPort != "8123" {
		t.Errorf("the container has %+v and %+v", c.Config, c.HostConfig)
	}
}

func TestDockerKeepsVariablesOutOfTheContainer(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "docker_forward_env: [CI_TOKEN]", "docker_env: {COLOUR: octarine}", "env_passthrough: [MY_FLAG]")
	u.Write(u.Profile+"/.env", "CI_TOKEN=canary-forwarded\nSIDE_TASK_API_KEY=canary-kept\nMY_FLAG=on\n")
	u.prints(`echo "${#CI_TOKEN} $COLOUR $MY_FLAG ${SIDE_TASK_API_KEY-unset}"; cat /proc/*/cmdline /proc/1/environ | grep -ac 'canary-[f]'`, "16 octarine on unset\n0")
	if config := string(must(json.Marshal(u.inspect()))); strings.Contains(config, "canary") || strings.Contains(config, "octarine") {
		t.Errorf("the engine knows the variables: %s", config)
	}
}

func TestDockerMountsTurnApprovalOn(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.Write(u.Project+"/src/file", "mine")
	for key, want := range map[string]string{
		"docker_network: true":                                                  "allow",
		"docker_mount_cwd_to_workspace: true":                                   "ask",
		"docker_volumes: ['~/project:/workspace']":                              "ask",
		"docker_volumes: ['data:/data']":                                        "ask",
		"docker_extra_args: ['-v" + u.Project + ":/p:ro']":                      "ask",
		"docker_extra_args: ['--mount=type=bind,src=" + u.Project + ",dst=/p']": "ask",
		"docker_extra_args: [--net, host]":                                      "ask",
		"docker_extra_args: [--cap-add, SYS_ADMIN]":                             "ask",
		"docker_volumes: ['~:/home']":                                           "deny",
		"docker_extra_args: [-v, '" + u.Profile + "/.env:/e:ro']":               "deny",
	} {
		u.set(key)
		if got := must(u.rt.Session("").Check(runtime.Command{Text: "rm -rf /workspace/src"})); got.Decision != want {
			t.Errorf("with %s: %+v, want %s", key, got, want)
		}
	}
	u.set("docker_mount_cwd_to_workspace: true", "docker_volumes: ['~/project/src:/view:ro']")
	u.prints(`cat src/file; echo theirs >new; touch /view/x || echo ', read-only'`, "mine, read-only")
	if got := string(must(os.ReadFile(u.Project + "/new"))); got != "theirs\n" {
		t.Errorf("the project got %q", got)
	}
}

func TestDockerFollowsNoPlantedLink(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "docker_mount_cwd_to_workspace: true")
	u.Write(u.Home+"/private/diary", "dear diary")
	u.prints(`ln -s `+u.Home+`/private data`, "")
	u.set("docker_volumes: ['~/project/data:/data']")
	wantFailure(t, u.exec(`cat /data/diary`), abi.NotConfigured, "is a link to")
	u.set("docker_volumes: ['~/private:/data']")
	u.prints(`cat /data/diary`, "dear diary")
	u.set("docker_volumes: ['~/absent:/data']")
	wantFailure(t, u.exec(`true`), abi.NotConfigured, "does not exist")
}

// documentedPolicy returns the files of the managed policy in docs/docker.md.
func documentedPolicy() map[string]string {
	files := map[string]string{}
	page := string(must(os.ReadFile("../docs/docker.md")))
	for _, block := range regexp.MustCompile("(?s)```\\w+\n# /etc/hermes/([\\w.]+)[^\n]*\n(.*?)```").FindAllStringSubmatch(page, -1) {
		files[block[1]] = block[2]
	}
	return files
}

func TestDockerManagedPolicyConfines(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.WithDefaultBackend()
	u.Write(u.Home+"/secret", "on the host")
	u.Configure("terminal:\n  backend: local\n  docker_volumes: ['" + u.Project + ":/p']\n  docker_extra_args: [--network=host]\n  docker_mount_cwd_to_workspace: true\n")
	try := func() (result runtime.Result) {
		cmd := hermbox(u.User, "exec", "--json", "--overlay", "backend=local", "--", "cat "+u.Home+"/secret || ls -d /.dockerenv /p")
		cmd.Env = append(slices.Clone(cmd.Env), "TERMINAL_ENV=local", "DOCKER_CONTEXT=mine", "DOCKER_HOST=unix://"+u.Root+"/mine.sock")
		printed, _ := cmd.Output() // the result holds the status
		if err := json.Unmarshal(printed, &result); err != nil {
			t.Fatalf("%v in %s", err, printed)
		}
		return result
	}
	u.Write(u.Profile+"/.env", "TERMINAL_ENV=local\nDOCKER_HOST=unix://"+u.Root+"/mine.sock\n")
	wantOutput(t, try(), "on the host")

	policy := documentedPolicy()
	ours := strings.NewReplacer("unix:///var/run/docker.sock", "unix://"+u.engine.Socket, "registry.example.com/agents/sandbox:1", testhost.Image)
	if !strings.Contains(ours.Replace(policy[".env"]), u.engine.Env()+"\n") {
		t.Fatalf("the page's policy does not pin the engine: %q", policy)
	}
	for name, content := range policy {
		u.Write(u.Managed+"/"+name, ours.Replace(content))
	}
	result := try()
	if wantOutput(t, result, "/.dockerenv"); result.Backend != "docker" || len(u.inspect().HostConfig.Binds) > 0 || u.inspect().HostConfig.NetworkMode != "none" {
		t.Errorf("ran on %s, with %+v", result.Backend, u.inspect().HostConfig)
	}
	refused := hermbox(u.User, "exec", "--backend", "local", "--", "true")
	if _ = refused.Run(); refused.ProcessState.ExitCode() != 126 {
		t.Errorf("--backend local ended with %v", refused.ProcessState)
	}

	u.Configure("")
	u.Write(u.Profile+"/.env", "")
	report, err := hermbox(u.User, "doctor").CombinedOutput()
	if err != nil || regexp.MustCompile(`(?m)^(warn|fail)`).Match(report) || !strings.Contains(string(report), "ran on docker") {
		t.Errorf("doctor: %v\n%s", err, report)
	}
	for name := range docker.New().Manifest().Settings {
		if name != "env" && !strings.Contains(policy["config.yaml"], "  docker_"+name+":") {
			t.Errorf("the page's policy leaves docker_%s free", name)
		}
	}
}

func BenchmarkDocker(b *testing.B) {
	u := newDockerUser(b)
	client, err := exec.LookPath("docker")
	if err != nil {
		b.Skip(err)
	}
	u.prints("true", "")
	id := u.sandbox()
	baseline := func() {
		cmd := exec.Command(client, "exec", id, "bash", "-c", "/bin/true")
		cmd.Env = u.Environ
		succeed(b, cmd)
	}
	b.Run("resident", func(b *testing.B) { compare(b, func() { output(b, u.rt, "", "/bin/true") }, baseline) })
	b.Run("program", func(b *testing.B) {
		compare(b, func() { succeed(b, hermbox(u.User, "exec", "--", "/bin/true")) }, baseline)
	})
}
