package tests

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

// during calls fault once a command has printed a line, and returns the command's result.
func during(rt *runtime.Runtime, text string, fault func()) runtime.Result {
	printed, stdout := io.Pipe()
	done := make(chan runtime.Result, 1)
	go func() {
		defer stdout.Close()
		result, _ := rt.Session("").Exec(context.Background(), runtime.Command{Text: text, Stdout: stdout, Timeout: time.Minute})
		done <- result
	}()
	if _, err := bufio.NewReader(printed).ReadString('\n'); err == nil {
		fault()
	}
	_, _ = io.Copy(io.Discard, printed)
	return <-done
}

// timeoutOutlivesHermbox kills the program during a command, and waits for the command's end.
func timeoutOutlivesHermbox(t *testing.T, u *testenv.User, rt *runtime.Runtime) {
	cmd := hermbox(u, "exec", "--timeout", "2", "--", "sleep 307 & echo up; wait")
	stdout := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	_ = cmd.Process.Kill()
	if _ = cmd.Wait(); line != "up\n" {
		t.Fatalf("the command printed %q", line)
	}
	wantOutput(t, attempt(rt, "", `pgrep -cfx 'sleep 307'`), "1")
	await(t, "the command's end", func() bool { return attempt(rt, "", `sleep 0.2; pgrep -cfx 'sleep 307'`).Stdout == "0\n" })
}

func TestEnginesRecoverTheirContainer(t *testing.T) {
	onEachEngine(t, func(t *testing.T, u *dockerUser) {
		api, ctx := u.engine.Client, t.Context()
		u.prints(`echo kept | tee /workspace/a ~/a /tmp/a >/a`, "")
		for _, fault := range []struct {
			cause         func() error
			files, notice string
		}{
			{func() error { return api.ContainerStop(ctx, u.sandbox(), container.StopOptions{}) }, "3", "emptied /tmp"},
			{func() error { return api.ContainerRemove(ctx, u.sandbox(), container.RemoveOptions{Force: true}) }, "2", "vanished"},
		} {
			if err := fault.cause(); err != nil {
				t.Fatal(err)
			}
			result := u.exec(`cat /workspace/a ~/a /tmp/a /a | grep -c kept`)
			wantOutput(t, result, fault.files)
			wantNotice(t, result, fault.notice)
		}

		result := during(u.rt, `echo ran | tee -a log; sleep 300`, func() { _ = api.ContainerRemove(ctx, u.sandbox(), container.RemoveOptions{Force: true}) })
		wantFailure(t, result, abi.Unreachable, "the container was")
		u.prints(`cat log`, "ran")
	})
}

func TestDockerResumesAPausedContainerWithItsJobs(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.says("exec", "--background", "--", "sleep 300")
	if err := u.engine.Client.ContainerPause(t.Context(), u.sandbox()); err != nil {
		t.Fatal(err)
	}
	if found := u.rt.TryCommand(t.Context(), ""); !strings.Contains(found[0].Detail, "is paused") || !u.inspect().State.Paused {
		t.Errorf("a diagnostic says %+v, and leaves %+v", found, u.inspect().State)
	}
	wantWords(t, u.says("exec", "--", "true"), "was paused")
	wantWords(t, u.says("jobs", "list"), "running")
}

func TestDockerAppliesTheDiskLimitOrSaysSo(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "container_disk: 1000")
	if result := u.exec(`true`); u.inspect().HostConfig.StorageOpt["size"] != "1000m" {
		wantNotice(t, result, "terminal.container_disk is not applied")
	}
}

func TestEnginesLeaveNothingBehind(t *testing.T) { onEachEngine(t, leaveNothingBehind) }

func leaveNothingBehind(t *testing.T, u *dockerUser) {
	u.prints(`true`, "")
	id := u.sandbox()
	if err := u.rt.Session("").Close(t.Context()); err != nil || u.inspect().State.Running || u.remains(id) != 3 {
		t.Errorf("after closing: %v, %+v", err, u.inspect().State)
	}
	if err := u.rt.RemoveSandbox(t.Context(), id, false); err != nil || u.remains(id) != 0 {
		t.Errorf("after removal: %v, and %d things remain", err, u.remains(id))
	}

	u.set("container_persistent: false")
	wantOutput(t, attempt(u.rt, "a", `touch /workspace/a ~/a /a; cp /bin/true . && ./true && echo ran`), "ran")
	wantOutput(t, attempt(u.rt, "b", `ls /workspace/a ~/a /a`), "")
	for _, session := range must(u.rt.Sessions()) {
		if err := u.rt.Session(session.ID).Close(t.Context()); err != nil || u.remains(session.Sandbox) != 0 {
			t.Errorf("after closing %s: %v, and %d things remain", session.ID, err, u.remains(session.Sandbox))
		}
	}

	// These are created, and then fail to start.
	for _, snap := range []string{"false", "true"} {
		u.set("container_persistent: false", "docker_image: "+testhost.ImageWithoutBash, "docker_snap_compat: "+snap)
		if wantFailure(t, u.exec(`true`), abi.Unsupported, "has no bash"); u.remains(u.sandbox()) != 0 {
			t.Error("a failed container remains")
		}
	}
}

func TestDockerSparesAStrangersContainer(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	api, ctx := u.engine.Client, t.Context()
	u.prints(`true`, "")
	id := u.sandbox()
	if err := api.ContainerRemove(ctx, id, container.RemoveOptions{Force: true}); err != nil {
		t.Fatal(err)
	}
	must(api.ContainerCreate(ctx, &container.Config{Image: testhost.Image, Cmd: []string{"true"}}, nil, nil, nil, id))
	wantFailure(t, u.exec(`true`), abi.Denied, "hermbox did not make it")
	if err := u.rt.RemoveSandbox(ctx, id, false); err != nil || u.remains(id) != 1 {
		t.Errorf("after removal: %v, and %d things remain", err, u.remains(id))
	}
}

func TestEnginesNameAnOutOfMemoryKill(t *testing.T) { onEachEngine(t, nameAnOutOfMemoryKill) }

func nameAnOutOfMemoryKill(t *testing.T, u *dockerUser) {
	u.set("container_memory: 64")
	if first := u.exec(`true`); u.memoryLimit() != 64<<20 {
		wantNotice(t, first, "terminal.container_memory is not applied")
		return
	}
	if result := u.exec(`sh -c 'kill -9 $$'`); result.ExitCode != 137 || len(result.Notices) > 0 {
		t.Errorf("another kill gave %+v", result)
	}
	wantNotice(t, u.exec(`head -c 500000000 /dev/zero | tail`), "out of memory")
	for text, named := range map[string]bool{`head -c 500000000 /dev/zero | tail`: true, `sh -c 'kill -9 $$'`: false} {
		cmd := hermbox(u.User, "exec", "--", text)
		said, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 137 || strings.Contains(string(said), "out of memory") != named {
			t.Errorf("%s: %v, %s", text, cmd.ProcessState, said)
		}
	}
}

func TestDockerConnectionCut(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	relay := testhost.NewRelay(t, "unix", u.engine.Socket)
	u.Write(u.Profile+"/.env", "DOCKER_HOST=tcp://"+relay.Address+"\n")
	wantFailure(t, during(u.rt, `echo ran | tee -a log; sleep 300`, relay.Cut), abi.Unreachable, "was cut")
	u.prints(`cat log`, "ran")
	relay.Cut()
	u.prints(`cat log`, "ran")
}

func TestDockerEngineStopped(t *testing.T) {
	u := newDockerUser(t)
	var restart func()
	wantFailure(t, during(u.rt, `echo ran | tee -a log; sleep 300`, func() { restart = u.engine.Stop(t) }), abi.Unreachable, "during the command")
	wantFailure(t, u.exec(`echo again >>log`), abi.Unreachable, "does not answer")
	if checks := must(u.rt.Health(t.Context(), "docker")); checks[0].OK {
		t.Errorf("doctor says %+v", checks)
	}
	restart()
	u.prints(`cat log`, "ran")
}

func TestDockerAfterHermboxIsKilled(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	timeoutOutlivesHermbox(t, u.User, u.rt)
	u.set("lifetime_seconds: 1")
	await(t, "a later run's sweep", func() bool {
		_ = hermbox(u.User, "exec", "--backend", "local", "--", "sleep 0.2").Run()
		return !u.inspect().State.Running
	})
}
