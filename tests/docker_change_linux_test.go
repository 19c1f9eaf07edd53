package tests

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
)

// These write a file in each kind of place that a container has, and count those that are there.
const (
	writeEverywhere = `mkdir -p /opt && for f in /opt/f /workspace/f ~/.f /tmp/f; do echo kept >$f; done; mv /bin/yes /bin/moved; chmod 640 /workspace/f`
	readEverywhere  = `echo $(cat /opt/f /workspace/f ~/.f /tmp/f | grep -c kept) $(stat -c %a /workspace/f) $(type -P yes)`
	allThere        = "4 640"
)

func (u *dockerUser) containers() []container.Summary {
	named := filters.NewArgs(filters.Arg("name", u.sandbox()))
	return must(u.engine.Client.ContainerList(u.T.Context(), container.ListOptions{All: true, Filters: named}))
}

func (u *dockerUser) wantNothingAfterPurge() {
	u.T.Helper()
	id := u.sandbox()
	if u.says("sessions", "purge"); u.remains(id) != 0 {
		u.T.Errorf("%d containers, volumes and images outlast a purge", u.remains(id))
	}
}

// behindProxy leads the user to the engine through another socket. It shows each request
// to asked, if that is set, and each response to seen.
func (u *dockerUser) behindProxy(asked func(*http.Request), seen func(*http.Response) error) {
	socket := filepath.Join(must(os.MkdirTemp("", "proxy")), "s")
	server := http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine"
			if asked != nil && r.Out.Body != nil {
				asked(r.Out)
			}
		},
		ModifyResponse: seen,
		ErrorHandler:   func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		FlushInterval:  -1,
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", u.engine.Socket)
		}},
	}}
	go server.Serve(must(net.Listen("unix", socket))) //nolint:errcheck // it ends by being closed
	u.T.Cleanup(func() {
		server.Close()
		os.RemoveAll(filepath.Dir(socket))
	})
	u.Write(u.Profile+"/.env", "DOCKER_HOST=unix://"+socket+"\n")
}

func TestEnginesApplyLimitsAndVariablesInPlace(t *testing.T) {
	onEachEngine(t, func(t *testing.T, u *dockerUser) {
		u.set("container_memory: 512")
		u.says("exec", "--background", "--", "sleep 300")
		before := u.inspect()
		u.set("container_memory: 256", "container_cpu: 0.5", "docker_env: {A: b}", "docker_extra_args: [-e, C=d]")
		result := u.exec(`echo $A$C $(pgrep -cfx 'sleep 300')`)
		if wantOutput(t, result, "bd 1"); u.inspect().State.StartedAt != before.State.StartedAt {
			t.Error("the container was disturbed")
		}
		if before.HostConfig.Memory == 0 {
			wantNotice(t, result, "terminal.container_memory is not applied")
			return
		}
		u.prints(`cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes; cut -d' ' -f1 cpu.max cpu/cpu.cfs_quota_us`, "268435456\n50000")
		u.prints(`cd /sys/fs/cgroup; cat pids.max pids/pids.max`, "2048")

		u.prints(`head -c 64M /dev/zero >/tmp/large`, "")
		u.set("container_memory: 32", "container_cpu: 0.5")
		wantFailure(t, u.exec(`true`), abi.NotConfigured, "the container holds")
	})
}

func TestEnginesCarryFilesToANewContainer(t *testing.T) {
	onEachEngine(t, func(t *testing.T, u *dockerUser) {
		u.engine.AddImage(t, "with-volume", testhost.ImagePrograms(), "VOLUME /data", "ENV FROM_IMAGE=yes")
		for _, persistent := range []string{"container_persistent: true", "container_persistent: false"} {
			u.set(persistent, "docker_image: with-volume", "docker_volumes: ['/usr/share:/p:ro']")
			u.prints(writeEverywhere+"; echo data >/data/f; ls -d /p/doc", "/p/doc")
			u.set(persistent, "docker_image: with-volume")
			said := u.says("exec", "--overlay", "docker_shm_size=32m", "--", `grep -c '/dev/shm .*size=32768k' /proc/mounts; ls /p`)
			if wantWords(t, said, "1\n", "its files are kept"); strings.Contains(said, "doc\n") {
				t.Errorf("the mount outlasts its setting: %s", said)
			}
			u.prints(readEverywhere+"; cat /data/f; echo $FROM_IMAGE", allThere+"\ndata\nyes")
			if all := u.containers(); len(all) != 1 {
				t.Errorf("there are %d containers", len(all))
			}
			mounts := u.inspect().Mounts
			data := mounts[slices.IndexFunc(mounts, func(m container.MountPoint) bool { return m.Destination == "/data" })]
			u.wantNothingAfterPurge()
			if _, err := u.engine.Client.VolumeInspect(t.Context(), data.Name); err == nil {
				t.Error("the image's volume outlasts a purge")
			}
		}
	})
}

func TestEnginesCarryFilesPastTheLimitOnLayers(t *testing.T) {
	onEachEngine(t, func(t *testing.T, u *dockerUser) {
		u.engine.AddDeepImage(t, "localhost/deep:1", 100)
		u.set("docker_image: localhost/deep:1")
		u.prints(writeEverywhere, "")
		u.set("docker_image: localhost/deep:1", "docker_shm_size: 32m")
		u.prints(readEverywhere+"; echo $FROM_IMAGE; ls /layer99", allThere+"\nyes\n/layer99")
		if layers := must(u.engine.Client.ImageInspect(t.Context(), u.inspect().Image)).RootFS.Layers; len(layers) != 1 {
			t.Errorf("the container's image has %d layers", len(layers))
		}
		u.wantNothingAfterPurge()
	})
}

func TestDockerCarriesFilesBetweenUsersButIntoNoMount(t *testing.T) {
	t.Parallel()
	const throwaway = "container_persistent: false"
	u := newDockerUser(t, throwaway)
	u.prints(`mkdir src; echo kept | tee f src/g`, "kept")
	u.set(throwaway, "docker_extra_args: [--user, tester]")
	u.prints(`id -u; echo more >>f; cat src/g`, "1000\nkept")
	u.set(throwaway)
	u.prints(`id -u; cat f; echo temporary >/tmp/t`, "0\nkept\nmore")

	u.set(throwaway, "docker_volumes: ['~/project:/tmp']")
	wantNotice(t, u.exec(`true`), "there are copies in")
	copies := must(filepath.Glob(u.Profile + "/hermbox/sandboxes/*/files-*/*tmp.tar"))
	if _, err := os.Stat(u.Project + "/t"); err == nil || len(copies) == 0 || !strings.Contains(string(must(os.ReadFile(copies[0]))), "temporary") {
		t.Errorf("the project got the file, or it is in none of %q", copies)
	}
}

func TestEnginesKeepTheContainerOfAnotherImage(t *testing.T) {
	onEachEngine(t, func(t *testing.T, u *dockerUser) {
		u.engine.AddImage(t, "another", append(testhost.ImagePrograms(), "tac"))
		u.set("container_persistent: false")
		u.prints(writeEverywhere, "")
		old := u.inspect().ID
		u.set("container_persistent: false", "docker_image: another")
		result := u.exec(`cat /opt/f /workspace/f ~/.f /tmp/f | tac | grep -c kept`)
		wantOutput(t, result, "3")
		name := regexp.MustCompile(`docker rm ([\w-]+)`).FindStringSubmatch(strings.Join(result.Notices, ""))
		if name == nil {
			t.Fatalf("no container is named in %q", result.Notices)
		}
		kept := must(u.engine.Client.ContainerInspect(t.Context(), name[1]))
		if _, err := u.engine.Client.ContainerStatPath(t.Context(), name[1], "/opt/f"); err != nil || kept.ID != old || kept.State.Running {
			t.Errorf("%v in %+v", err, kept.State)
		}

		u.set("container_persistent: false")
		u.prints(readEverywhere, allThere)
		u.wantNothingAfterPurge()
	})
}

func TestDockerKeepsItsContainerWhenSettingsFail(t *testing.T) {
	t.Parallel()
	const throwaway = "container_persistent: false"
	u := newDockerUser(t, throwaway)
	u.prints(writeEverywhere, "")
	first := u.inspect()
	for _, test := range []struct {
		keys        []string
		undisturbed bool
	}{
		{[]string{"container_cpu: 4096"}, true},
		{[]string{"container_cpu: 4096", "docker_shm_size: 32m"}, true},
		{[]string{"docker_extra_args: [--user, nobody-of-that-name]"}, false},
		{[]string{"docker_image: " + testhost.ImageWithoutBash}, false},
	} {
		u.set(append(test.keys, throwaway)...)
		if result := u.exec(`true`); result.Error == nil {
			t.Errorf("%s: %+v", test.keys, result)
		}
		u.set(throwaway)
		u.prints(readEverywhere, allThere)
		now := u.inspect()
		if now.ID != first.ID || len(u.containers()) != 1 || test.undisturbed && now.State.StartedAt != first.State.StartedAt {
			t.Errorf("after %s, there are %d containers, and %+v", test.keys, len(u.containers()), now.State)
		}
	}

	u.prints(`mv /bin/tar /bin/away`, "")
	u.set(throwaway, "docker_shm_size: 32m")
	wantFailure(t, u.exec(`true`), abi.Unsupported, "cannot be carried over")
	u.set(throwaway)
	u.prints(readEverywhere, allThere)
}

func TestDockerKeepsFilesWhenKilledDuringAChange(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "container_persistent: false")
	u.prints(writeEverywhere, "")
	var step atomic.Pointer[func(request string)]
	u.behindProxy(nil, func(response *http.Response) error {
		if f := step.Load(); f != nil {
			(*f)(response.Request.Method + " " + response.Request.URL.String())
		}
		return nil
	})
	// Each is the request after which the program is killed.
	points := []string{`/stop`, `/rename.*-previous$`}
	if testenv.Thorough() {
		points = append(points, `/containers/create`, `/commit`, `/containers/\w+/start`, `/rename\?name=hermbox-\w+$`)
	}
	for i, point := range points {
		cmd := hermbox(u.User, "exec", "--overlay", fmt.Sprintf("docker_shm_size=%dm", 32+i), "--", "true")
		started := make(chan struct{})
		step.Store(new(func(request string) {
			if <-started; regexp.MustCompile(point).MatchString(request) {
				_ = cmd.Process.Kill()
			}
		}))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		close(started)
		if err := cmd.Wait(); err == nil || cmd.ProcessState.Exited() {
			t.Errorf("the program was not killed at %s: %v", point, err)
		}
		step.Store(nil)
		wantWords(t, u.says("exec", "--", readEverywhere), allThere+"\n")
		if all := u.containers(); len(all) != 1 {
			t.Errorf("after a kill at %s, there are %d containers", point, len(all))
		}
	}
	u.wantNothingAfterPurge()
}

func TestDockerDiagnosticsChangeNothing(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, `docker_extra_args: [-p, "127.0.0.1:8124:80"]`)
	u.prints(writeEverywhere, "")
	before := u.inspect()
	for _, variable := range []string{
		"NOTHING=", "TERMINAL_CONTAINER_MEMORY=2048", "TERMINAL_DOCKER_SHM_SIZE=32m", "TERMINAL_DOCKER_PERSIST_ACROSS_PROCESSES=false",
	} {
		cmd := hermbox(u.User, "doctor")
		cmd.Env = append(slices.Clone(cmd.Env), variable)
		report, _ := cmd.CombinedOutput() // it says how it went
		wantWords(t, string(report), "ran on docker")
		now := u.inspect()
		if now.State.StartedAt != before.State.StartedAt || !now.State.Running || now.HostConfig.Memory != before.HostConfig.Memory {
			t.Errorf("with %s, the container became %+v, %+v", variable, now.State, now.HostConfig)
		}
		if sandboxes, sessions := must(u.rt.Sandboxes()), must(u.rt.Sessions()); len(sandboxes) != 1 || len(sessions) != 1 {
			t.Errorf("with %s, there are %+v and %+v", variable, sandboxes, sessions)
		}
	}
	u.prints(readEverywhere, allThere)
}
