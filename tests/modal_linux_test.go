package tests

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/modal"
	"github.com/hermbox/hermbox/internal/testing/fakemodal"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

type modalUser struct {
	*testenv.User
	server *fakemodal.Server
	rt     *runtime.Runtime
}

func newModalUser(t *testing.T, keys ...string) *modalUser {
	t.Parallel()
	u := &modalUser{server: fakemodal.Start(t), User: testenv.NewUser(t)}
	u.signIn(fakemodal.TokenID, fakemodal.TokenSecret)
	u.set(keys...)
	u.rt = u.Open(modal.New())
	return u
}

func (u *modalUser) signIn(id, secret string) {
	u.Write(u.Profile+"/.env", fmt.Sprintf("MODAL_SERVER_URL=%s\nMODAL_TOKEN_ID=%s\nMODAL_TOKEN_SECRET=%s\n", u.server.URL(), id, secret))
}

func (u *modalUser) set(keys ...string) {
	u.Configure(withKeys("terminal:\n  backend: modal\n  container_disk: 0\n", keys))
}

func (u *modalUser) exec(text string) runtime.Result { return attempt(u.rt, "", text) }

func TestModalConforms(t *testing.T) {
	conformInPart(t, newModalUser(t).rt, "modal", 1)
}

func TestModalAppliesItsSettings(t *testing.T) {
	u := newModalUser(t, "container_cpu: 0.5", "container_memory: 300", "container_disk: 10", "modal_deadline_seconds: 900", "container_persistent: false")
	wantHealth(t, u.rt, "modal", "true Modal API", "true image")
	if n := len(u.server.Running()); n != 0 {
		t.Errorf("doctor made %d sandboxes", n)
	}
	wantNotice(t, u.exec("touch ~/file"), "container_disk is not applied")
	box := u.server.Running()[0]
	limits := box.GetResources()
	if got := fmt.Sprint(limits.GetMilliCpuMax(), limits.GetMemoryMbMax(), box.GetTimeoutSecs()); got != "500 300 900" {
		t.Errorf("the limits are %s", got)
	}
	stopSandbox(t, u.rt)
	if len(u.server.Running())+u.server.Snapshots() != 0 {
		t.Error("something is left of a throwaway sandbox")
	}
	wantOutput(t, u.exec("ls ~"), "")
	if got := output(t, u.rt, "local", "echo $MODAL_TOKEN_ID$MODAL_TOKEN_SECRET"); got != "" {
		t.Errorf("a command inherited %q", got)
	}
}

func TestModalKeepsFilesInSnapshots(t *testing.T) {
	u := newModalUser(t)
	wantOutput(t, u.exec("cd /; echo 1 >~/file"), "")
	wantOutput(t, attempt(u.Open(modal.New()), "", "cat ~/file"), "1")

	u.server.Fail("TaskSnapshotFilesystem", codes.ResourceExhausted)
	if err := u.rt.Session("").Close(t.Context()); err == nil || len(u.server.Running()) != 1 {
		t.Fatalf("a sandbox whose files were not saved was ended: %v", err)
	}
	u.server.Fail("TaskSnapshotFilesystem", codes.OK)
	u.exec("cd /")
	stopSandbox(t, u.rt)
	if len(u.server.Running()) != 0 || u.server.Snapshots() != 1 {
		t.Fatalf("%d sandboxes run, with %d snapshots", len(u.server.Running()), u.server.Snapshots())
	}
	wantOutput(t, u.exec("cd /; cat ~/file"), "1")

	wantFailure(t, during(u.rt, "echo 2 >>~/file; echo up; sleep 60", u.server.Expire), abi.Unreachable, "modal_deadline_seconds")
	result := u.exec("cat ~/file; echo 3 >>~/file")
	wantOutput(t, result, "1\n2")
	wantNotice(t, result, "vanished")

	u.server.Expire()
	u.server.Fail("SandboxGetExitSnapshotV2", codes.NotFound)
	result = u.exec("cat ~/file")
	wantOutput(t, result, "1\n2")
	wantNotice(t, result, "latest changes are lost")

	u.set("modal_image: other")
	result = u.exec("cat ~/file")
	wantOutput(t, result, "1\n2")
	wantNotice(t, result, "modal_image is not applied")
	destroySandboxes(t, u.rt)
	if len(u.server.Running())+u.server.Snapshots() != 0 {
		t.Error("something is left after a purge")
	}
}

func TestModalIgnoresTheImagesEntryPoint(t *testing.T) {
	u := newModalUser(t, "modal_image: shell")
	wantOutput(t, u.exec("cd /; sleep 0.2; echo 1 | tee ~/file"), "1")
	stopSandbox(t, u.rt)
	wantOutput(t, u.exec("cat ~/file"), "1")
}

func TestModalRemembersASnapshotThatItCouldNotFind(t *testing.T) {
	u := newModalUser(t)
	u.exec("cd /; echo 1 >~/file")
	stopSandbox(t, u.rt)
	// So it is with another account's token.
	u.server.Fail("ImageFromId", codes.NotFound)
	u.server.Fail("SandboxCreateV2", codes.PermissionDenied)
	wantFailure(t, u.exec("true"), abi.Denied, "made to fail")
	u.server.Fail("ImageFromId", codes.OK)
	u.server.Fail("SandboxCreateV2", codes.OK)
	result := u.exec("cat ~/file")
	if wantOutput(t, result, "1"); len(result.Notices) > 0 {
		t.Error(result.Notices)
	}
}

func TestModalSavesASandboxWhoseRecordIsLost(t *testing.T) {
	u := newModalUser(t)
	u.exec("cd /; echo 1 >~/file")
	if err := os.RemoveAll(u.Profile + "/hermbox/sandboxes/" + u.server.Running()[0].GetName()); err != nil {
		t.Fatal(err)
	}
	wantOutput(t, u.exec("cat ~/file"), "1")
}

func TestModalResumesCutStreams(t *testing.T) {
	u := newModalUser(t)
	u.exec("true")
	u.server.CutStreams(8)
	wantOutput(t, u.exec("echo ran >>~/count; for i in 1 2 3; do echo $i; sleep 0.1; done; cat ~/count"), "1\n2\n3\nran")
}

func TestModalWarmCommandOnlyWritesToStdin(t *testing.T) {
	u := newModalUser(t)
	u.exec("true")
	u.exec("true")
	u.server.Calls()
	wantOutput(t, u.exec("echo warm"), "warm")
	// The script, the leave to run it, and the next shells' requests, which nobody waits for.
	if calls := u.server.Calls(); len(calls) > 4 || !slices.Equal(slices.Compact(slices.Clone(calls)), []string{"TaskExecStdinWrite"}) {
		t.Errorf("the calls were %q", calls)
	}
}

func TestModalErrorKinds(t *testing.T) {
	u := newModalUser(t)
	for code, kind := range map[codes.Code]abi.Kind{
		codes.PermissionDenied: abi.Denied, codes.ResourceExhausted: abi.RateLimited, codes.InvalidArgument: abi.NotConfigured,
		codes.Unavailable: abi.Unreachable, codes.Internal: abi.Unreachable, codes.Unimplemented: abi.Unsupported,
	} {
		u.server.Fail("SandboxCreateV2", code)
		wantFailure(t, u.exec("true"), kind, "creating a sandbox at Modal: made to fail")
		if tries := strings.Count(fmt.Sprint(u.server.Calls()), "SandboxCreateV2"); tries > 4 {
			t.Errorf("%v was tried %d times", code, tries)
		}
	}
	u.server.Fail("SandboxCreateV2", codes.OK)
	u.set("modal_image: absent")
	wantFailure(t, u.exec("true"), abi.NotConfigured, "manifest unknown")
	u.set()
	u.signIn(fakemodal.TokenID, "as-not-the-secret")
	wantFailure(t, u.exec("true"), abi.Denied, "Token not found")
}

func TestModalContactsNobodyUntilItIsConfigured(t *testing.T) {
	u := newModalUser(t, "modal_mode: managed")
	wantFailure(t, u.exec("true"), abi.Unsupported, "modal_mode")
	u.set()
	u.signIn(fakemodal.TokenID, "")
	wantFailure(t, u.exec("true"), abi.NotConfigured, "MODAL_TOKEN_SECRET is not set")
	u.signIn("", "")
	wantHealth(t, u.rt, "modal", "false health: MODAL_TOKEN_ID is not set")
	if calls := u.server.Calls(); len(calls) != 0 {
		t.Errorf("the server got %q", calls)
	}
	u.Write(u.Home+"/.modal.toml", fmt.Sprintf("\ufeff[a]\r\ntoken_id = 'other'\r\n[b]\r\nactive = true\r\ntoken_id = %q\r\ntoken_secret = %q\r\n",
		fakemodal.TokenID, fakemodal.TokenSecret))
	wantOutput(t, u.exec("echo signed in"), "signed in")
}

func TestModalServerIsThePolicysOwn(t *testing.T) {
	u, other := newModalUser(t), fakemodal.Start(t)
	u.Environ = append(u.Environ, "MODAL_SERVER_URL="+other.URL())
	said, _ := hermbox(u.User, "exec", "--", "true").CombinedOutput()
	if calls := other.Calls(); len(calls) != 0 || !strings.Contains(string(said), "another server") {
		t.Errorf("the launching environment's server got %q, and hermbox said %s", calls, said)
	}
	u.Environ[len(u.Environ)-1] = "MODAL_SERVER_URL=" + u.server.URL()
	if said, err := hermbox(u.User, "exec", "--", "true").CombinedOutput(); err != nil {
		t.Errorf("the control failed: %v: %s", err, said)
	}
}
