//go:build linux

package tests

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
)

func onDaytona(t testing.TB) (*cloud, *fakevendors.Daytona) {
	fake := fakevendors.NewDaytona(t)
	c := newCloud(t, "daytona", "DAYTONA_API_KEY", fake.Server)
	c.creates, c.executes, c.uploads = "POST /api/sandbox", "/process/execute", "/files/bulk-upload"
	c.export("DAYTONA_API_KEY="+fakevendors.Token, "DAYTONA_API_URL="+fake.URL+"/api")
	return c.set("daytona_toolbox_url: "+fake.URL+"/toolbox", "container_disk: 10240"), fake
}

func TestDaytonaTakesOneRequestAndNeverRepeatsACommand(t *testing.T) {
	t.Parallel()
	c, _ := onDaytona(t)
	c.checkRequests()
}

func TestDaytonaAppliesHermesKeys(t *testing.T) {
	t.Parallel()
	c, fake := onDaytona(t)
	c.export("DAYTONA_TARGET=eu").set("daytona_image: debian:13", "container_cpu: 1.5", "container_memory: 3000", "container_disk: 51200")
	c.notices("true", "", "10 GB of disk")
	got := fake.Sandbox(c.Names()[0])
	if got.BuildInfo.Dockerfile != "FROM debian:13\n" || got.Target != "eu" || got.CPU != 2 || got.Memory != 3 || got.Disk != 10 || *got.AutoStop != 6 {
		t.Errorf("%+v", got)
	}
}

func TestDaytonaChangedSettingsKeepTheFiles(t *testing.T) {
	t.Parallel()
	c, fake := onDaytona(t)
	if notices := c.prints("touch file", ""); notices != "" {
		t.Error(notices)
	}
	c.set("container_cpu: 2", "lifetime_seconds: 3600", "daytona_image: debian:13").notices("ls", "file\n", `"debian:13" applies after`)
	if got := fake.Sandbox(c.Names()[0]); got.CPU != 2 || *got.AutoStop != 61 {
		t.Errorf("%+v", got)
	}
	c.set("container_cpu: 64").notices("ls", "file\n", "terminal.container_cpu")
}

func TestDaytonaExpiresByItself(t *testing.T) {
	t.Parallel()
	c, fake := onDaytona(t)
	c.prints("touch file", "")
	fake.Idle(6 * time.Minute)
	c.notices("ls", "file\n", "vanished")

	c.set("container_persistent: false").prints("true", "")
	before := len(c.Names())
	if fake.Idle(6 * time.Minute); before != 2 || len(c.Names()) != 1 {
		t.Errorf("%q are left of %d", c.Names(), before)
	}
}

func TestDaytonaFailedCreateLeavesNothing(t *testing.T) {
	t.Parallel()
	c, fake := onDaytona(t)
	c.set("daytona_image: missing").fails("true", abi.Unsupported, "pull access denied")
	c.set(`daytona_image: "debian\nRUN true"`).fails("true", abi.NotConfigured, "terminal.daytona_image")
	c.set("daytona_image: debian", "daytona_toolbox_url: "+fake.URL+"/elsewhere").fails("true", abi.NotConfigured, fake.URL+"/toolbox")
	if requests := strings.Join(c.Requests(), " "); len(c.Names()) > 0 || strings.Contains(requests, "/toolbox") || strings.Contains(requests, "/elsewhere") {
		t.Errorf("%q is left, after %s", c.Names(), requests)
	}
	c.set("daytona_toolbox_url: " + fake.URL + "/toolbox")
	c.Fail(c.creates, fakevendors.Fault{Status: 429, Header: http.Header{"Retry-After-Sandbox-Create": {"60"}}})
	c.fails("true", abi.RateLimited, "try again in 1m")
}

func TestDaytonaKeyBeatsItsVariable(t *testing.T) {
	t.Parallel()
	c, fake := onDaytona(t)
	if check := c.health(); !check.OK || !strings.Contains(check.Detail, fake.URL) {
		t.Errorf("%+v", check)
	}
	if check := c.set("daytona_api_url: " + fake.URL + "/elsewhere").health(); check.OK || !strings.Contains(check.Detail, "daytona_api_url") {
		t.Errorf("%+v", check)
	}
}

func TestDaytonaTellsADeletedSandboxFromOtherRefusals(t *testing.T) {
	t.Parallel()
	c, _ := onDaytona(t)
	c.set("container_persistent: false").prints("touch file", "")
	c.Fail(c.executes, fakevendors.Fault{Status: 401})
	c.fails("true", abi.Denied, "DAYTONA_API_KEY")
	c.Fail(c.executes, fakevendors.Fault{Status: 404})
	c.fails("true", abi.NotConfigured, "daytona_toolbox_url")
	if notices := c.prints("ls", "file\n"); notices != "" {
		t.Error(notices)
	}
	for _, status := range []int{400, 401, 404} {
		c.Vanish()
		c.Fail(c.executes, fakevendors.Fault{Status: status})
		c.notices("echo new", "new\n", "vanished")
	}
}

func TestDaytonaKeepsTheFilesOfASandboxInTrouble(t *testing.T) {
	t.Parallel()
	c, fake := onDaytona(t)
	c.prints("touch file", "")
	fake.SetState("archiving", "", false)
	c.prints("ls", "file\n")
	fake.SetState("error", "write: no space left on device", true)
	c.notices("ls", "file\n", "disk was full")

	for recoverable, advice := range map[bool]string{true: "last backup", false: "support"} {
		fake.SetState("error", "timeout waiting for the runner", recoverable)
		c.Requests()
		got := c.try("true").Error
		if got == nil || !strings.Contains(got.Hint, advice) || strings.Contains(got.Hint, "purge") {
			t.Errorf("%#v", got)
		}
		requests := strings.Join(c.Requests(), " ")
		if strings.Contains(requests, "recover") || strings.Contains(requests, "DELETE") {
			t.Errorf("it sent %s", requests)
		}
	}
	fake.SetState("stopped", "", false)
	c.prints("ls", "file\n")
}

func TestDaytonaNamesAFullQuota(t *testing.T) {
	t.Parallel()
	c, _ := onDaytona(t)
	c.set("container_persistent: false")
	for _, session := range []string{"a", "b", "c"} {
		must(c.rt().Session(session).Exec(t.Context(), command(c.backend, "true")))
	}
	c.fails("true", abi.LimitExceeded, "archive stopped sandboxes")
}
