package runtime_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func boxUser(t *testing.T, settings string) (*testenv.User, *box) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Configure("terminal: {backend: box, " + settings + "}")
	return u, newBox("box")
}

func closeSession(t *testing.T, rt *runtime.Runtime, id string) {
	t.Helper()
	if err := rt.Session(id).Close(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// hold runs a command until release is called.
func hold(t *testing.T, u *testenv.User, rt *runtime.Runtime) (release func() runtime.Result) {
	done := make(chan runtime.Result, 1)
	go func() { done <- run(t, rt, "holder", `touch held; until [ -e released ]; do sleep 0.02; done`) }()
	await(t, "the command runs", func() bool { _, err := os.Stat(u.Project + "/held"); return err == nil })
	return func() runtime.Result {
		u.Write(u.Project+"/released", "")
		return <-done
	}
}

func TestRacingRuntimesShareOnePersistentSandbox(t *testing.T) {
	u, b := boxUser(t, "")
	var racers sync.WaitGroup
	for _, session := range []string{"a", "b", "c", "d"} {
		rt := u.Open(b)
		racers.Go(func() { wantOutput(t, run(t, rt, session, "echo $LIFE"), "1\n") })
	}
	racers.Wait()

	rt := u.Open(b)
	for _, session := range []string{"a", "b", "c"} {
		closeSession(t, rt, session)
	}
	b.wantHistory(t, "create small")
	closeSession(t, rt, "d")
	b.wantHistory(t, "create small, stop 1")

	sandboxes, _ := rt.Sandboxes()
	if err := rt.RemoveSandbox(t.Context(), sandboxes[0].ID, false); err != nil {
		t.Fatal(err)
	}
	b.wantHistory(t, "create small, stop 1, destroy 1")
	if left, _ := rt.Sandboxes(); len(left) > 0 {
		t.Errorf("still listed: %+v", left)
	}
}

func TestTheFlagDecidesWhetherSessionsAreIsolated(t *testing.T) {
	u, b := boxUser(t, "container_persistent: false")
	rt := u.Open(b)
	wantOutput(t, run(t, rt, "a", "echo $LIFE"), "1\n")
	wantOutput(t, run(t, rt, "b", "echo $LIFE"), "2\n")
	closeSession(t, rt, "a")
	b.wantHistory(t, "create small, create small, destroy 1")

	rt.Close()
	b.manifest.Flags.SessionIsolatedWhenNonpersistent = false
	rt = u.Open(b)
	wantOutput(t, run(t, rt, "c", "echo $LIFE"), "3\n")
	wantOutput(t, run(t, rt, "d", "echo $LIFE"), "3\n")
}

func TestChangedSettingsRecreateOrRefuse(t *testing.T) {
	u, b := boxUser(t, "")
	rt := u.Open(b)
	release := hold(t, u, rt)
	u.Configure("terminal: {backend: box, box_image: large}")
	wantFailure(t, run(t, rt, "", "true"), runtime.StatusError, "still runs in it")
	wantOutput(t, release(), "")

	result := run(t, rt, "", "echo $LIFE")
	wantOutput(t, result, "2\n")
	wantNotice(t, result, "settings have changed")
	b.wantHistory(t, "create small, stop 1, create large")
}

func TestAVanishedSandboxIsCreatedAgainOnce(t *testing.T) {
	u, b := boxUser(t, "")
	gone := abi.Errorf(abi.SandboxGone, "no such box")
	// Each has a runtime of its own, or a shell started in advance would take its errors.
	meeting := func(text string, errs ...error) runtime.Result {
		b.executeErrs = errs
		return run(t, u.Open(b), "", text)
	}
	result := meeting("echo $LIFE", gone)
	wantOutput(t, result, "2\n")
	wantNotice(t, result, "vanished")

	wantFailure(t, meeting("touch ran", gone, gone), runtime.StatusError, "no such box")
	wantFailure(t, meeting("touch ran", abi.Errorf(abi.Unreachable, "cut off")), runtime.StatusError, "cut off")
	wantOutput(t, meeting("ls; echo $LIFE"), "3\n")
}

func TestAFailedCreateLeaksNothing(t *testing.T) {
	u, b := boxUser(t, "container_persistent: false")
	rt := u.Open(b)
	b.createErr, b.cleanupErr = errors.New("half made"), errors.New("not now")
	wantFailure(t, run(t, rt, "", "true"), runtime.StatusError, "half made")
	b.wantHistory(t, "create small, destroy ")
	if sandboxes, _ := rt.Sandboxes(); len(sandboxes) != 1 || sandboxes[0].State != "incomplete" {
		t.Fatalf("got %+v", sandboxes)
	}

	// A later process sweeps it up, though that one works elsewhere.
	u.Configure("terminal: {lifetime_seconds: 1}")
	run(t, u.Open(b), "", "true")
	await(t, "the sandbox is destroyed", func() bool { return b.history() == "create small, destroy , destroy " })
}

func TestIdleSandboxesAreStoppedAndBusyOnesAreNot(t *testing.T) {
	u, b := boxUser(t, "container_persistent: false, lifetime_seconds: 1")
	rt := u.Open(b)
	release := hold(t, u, rt)
	run(t, rt, "idle", "export KEPT=1")
	await(t, "the idle sandbox is destroyed", func() bool { return strings.Contains(b.history(), "destroy") })
	b.wantHistory(t, "create small, create small, destroy 2")
	wantOutput(t, release(), "")

	result := run(t, rt, "idle", "echo $LIFE $KEPT")
	wantOutput(t, result, "3 1\n")
	wantNotice(t, result, "removed while idle")
}

func TestASandboxIsNotCleanedUpAtAnotherAddress(t *testing.T) {
	u, b := boxUser(t, "box_url: 'https://one.invalid'")
	rt := u.Open(b)
	run(t, rt, "", "true")
	u.Configure("terminal: {backend: box, box_url: 'https://two.invalid'}")
	if err := rt.Session("").Close(t.Context()); err == nil || !strings.Contains(err.Error(), "another address") {
		t.Errorf("got %v", err)
	}
	b.wantHistory(t, "create small")

	u.Configure("terminal: {backend: box, box_url: 'https://one.invalid'}")
	closeSession(t, rt, "")
	b.wantHistory(t, "create small, stop 1")
}

func TestDamagedAndNewerRecords(t *testing.T) {
	u, b := boxUser(t, "")
	rt := u.Open(b)
	run(t, rt, "", "export A=1")
	files, _ := filepath.Glob(u.Profile + "/hermbox/sandboxes/*/sessions/*.json")

	const newer = `{"format": 2, "data": "unknown"}`
	u.Write(files[0], newer)
	wantFailure(t, run(t, rt, "", "export A=2"), runtime.StatusError, "upgrade hermbox")
	if content, _ := os.ReadFile(files[0]); string(content) != newer {
		t.Errorf("the newer record became %q", content)
	}

	u.Write(files[0], "")
	wantNotice(t, run(t, rt, "", "export A=3"), "starts afresh")
	wantOutput(t, run(t, rt, "", "echo $A"), "3\n")
}

func TestCloseInterruptsCommands(t *testing.T) {
	u, b := boxUser(t, "")
	rt := u.Open(b)
	release := hold(t, u, rt)
	rt.Close()
	if result := release(); result.Status != runtime.StatusInterrupted {
		t.Errorf("got %+v", result)
	}
	wantFailure(t, run(t, rt, "", "true"), runtime.StatusError, "closed")
}

func TestARunningJobKeepsItsSandbox(t *testing.T) {
	u, b := boxUser(t, "container_persistent: false, lifetime_seconds: 1")
	rt := u.Open(b)
	started, _ := rt.Session("job").Exec(t.Context(), runtime.Command{Background: true, Text: `until [ -e go ]; do sleep 0.02; done; echo finished`})
	run(t, rt, "idle", "true")
	await(t, "the other sandbox is destroyed", func() bool { return strings.Contains(b.history(), "destroy") })
	b.wantHistory(t, "create small, create small, destroy 2")

	u.Configure("terminal: {backend: box, container_persistent: false, lifetime_seconds: 1, box_image: large}")
	wantFailure(t, run(t, rt, "job", "true"), runtime.StatusError, "still runs in it")

	u.Write(u.Project+"/go", "")
	await(t, "the job's sandbox is destroyed", func() bool { return strings.HasSuffix(b.history(), "destroy 1") })
	var log strings.Builder
	if job, err := rt.JobLog(t.Context(), started.Job, &log, false); job.State != "exited" || log.String() != "finished\n" {
		t.Errorf("got %+v, %q, %v", job, log.String(), err)
	}
}
