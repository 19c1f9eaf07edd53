//go:build linux

package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
)

func onVercel(t testing.TB) (*cloud, *fakevendors.Vercel) {
	fake := fakevendors.NewVercel(t)
	c := newCloud(t, "vercel_sandbox", "VERCEL_TOKEN", fake.Server)
	c.creates, c.executes, c.uploads = "POST /v3/sandboxes", "/cmd", "/fs/write"
	c.export("VERCEL_TOKEN="+fakevendors.Token, "VERCEL_TEAM_ID="+fakevendors.VercelTeam, "VERCEL_PROJECT_ID="+fakevendors.VercelProject)
	return c.set("vercel_api_url: " + fake.URL), fake
}

func TestVercelTakesOneRequestAndNeverRepeatsACommand(t *testing.T) {
	t.Parallel()
	c, _ := onVercel(t)
	c.checkRequests()
}

func TestVercelAppliesHermesKeys(t *testing.T) {
	t.Parallel()
	c, fake := onVercel(t)
	c.set("vercel_runtime: python3.13", "container_persistent: false").notices("true", "", "4 processors and 8192 MB")
	if got := fake.Sandbox(c.Names()[0]); got.Runtime != "python3.13" || got.Resources.VCPUs != 4 || got.Timeout != 11*60_000 || *got.Persistent {
		t.Errorf("%+v", got)
	}
	must(hermbox(c.User, "sessions", "purge").Output()) // a change would destroy its files, and is refused
	c.set("vercel_image: vercel/sandbox/arch", "container_disk: 1000").notices("true", "", "terminal.container_disk is not applied")
	if got := fake.Sandbox(c.Names()[0]); got.Image != "vercel/sandbox/arch" || got.Runtime != "" {
		t.Errorf("%+v", got)
	}
}

func TestVercelChangedSettingsKeepTheFiles(t *testing.T) {
	t.Parallel()
	c, fake := onVercel(t)
	if notices := c.set("container_memory: 2048").prints("touch file", ""); notices != "" {
		t.Error(notices)
	}
	c.set("container_cpu: 2", "vercel_runtime: node24").notices("ls", "file\n", "node24 applies after")
	if got := fake.Sandbox(c.Names()[0]); got.Session.VCPUs != 2 || got.KeepLastSnapshots.Count != 1 {
		t.Errorf("%+v", got)
	}
	c.set("container_cpu: 64").notices("ls", "file\n", "has 2 processors")
}

func TestVercelExpiredSessionIsResumed(t *testing.T) {
	t.Parallel()
	c, fake := onVercel(t)
	c.prints("touch file", "")
	fake.Idle(12 * time.Minute)
	c.notices("ls", "file\n", "vanished")
	fake.Idle(12 * time.Minute)
	fake.LoseSnapshots()
	c.notices("ls", "", "its files are gone")
	if fake.SnapshotDeletions.Load() != 0 {
		t.Error("snapshots were deleted unasked")
	}
	if err := c.rt().RemoveSandbox(t.Context(), c.Names()[0], false); err != nil || fake.SnapshotDeletions.Load() != 1 {
		t.Errorf("a purge left the snapshots: %v", err)
	}
}

func TestVercelExpiredThrowawaySandboxIsReplaced(t *testing.T) {
	t.Parallel()
	c, fake := onVercel(t)
	c.set("container_persistent: false").prints("touch file", "")
	fake.Idle(12 * time.Minute)
	c.notices("ls", "", "vanished")
}

func TestVercelDeletesNothingForAnUnknownRefusal(t *testing.T) {
	t.Parallel()
	c, _ := onVercel(t)
	c.prints("touch file", "")
	c.close()
	for status, kind := range map[int]abi.Kind{400: abi.Invalid, 410: abi.Unreachable} {
		c.Fail("GET /v2/sandboxes/"+c.Names()[0], fakevendors.Fault{Status: status})
		c.fails("true", kind, "")
	}
	c.prints("ls", "file\n")
}

func TestVercelSnapshotsNeverExpire(t *testing.T) {
	t.Parallel()
	const months = 90 * 24 * time.Hour
	c, fake := onVercel(t)
	c.prints("touch file", "")
	c.close()
	fake.Idle(months)
	c.prints("ls", "file\n")

	c.close()
	fake.ResetExpiration()
	c.prints("true", "")
	c.close()
	fake.Idle(months)
	c.prints("ls", "file\n")

	c.close()
	fake.ResetExpiration()
	fake.Idle(months)
	c.notices("ls", "", "its files are gone")
}

func TestVercelBrokenStreamIsReplayed(t *testing.T) {
	t.Parallel()
	c, _ := onVercel(t)
	c.prints("true", "")
	// The first line quotes the request, and the output comes in lines of at most 32 KiB.
	c.Fail(c.executes, fakevendors.Fault{Cut: 60_000})
	c.Fail("/logs", fakevendors.Fault{Cut: 100})
	c.prints(countRuns+`; head -c 45000 /dev/zero | tr '\0' x`, "1\n"+strings.Repeat("x", 45000))
	if got := c.count("/logs"); got != 2 {
		t.Errorf("the logs were asked for %d times", got)
	}

	// A session that has ended since must not pass for one that never began the command.
	c.Fail(c.executes, fakevendors.Fault{Cut: 60_000})
	c.Fail("/logs", fakevendors.Fault{Status: 410})
	c.fails(countRuns+"; head -c 45000 /dev/zero", abi.Unreachable, "may have run")
	c.prints(countRuns, "3\n")
}

func TestVercelNeedsItsIDs(t *testing.T) {
	t.Parallel()
	c, _ := onVercel(t)
	c.export("VERCEL_PROJECT_ID=").Write(c.Project+"/.env", "VERCEL_PROJECT_ID="+fakevendors.VercelProject) // which has no say
	c.fails("true", abi.NotConfigured, "set for VERCEL_PROJECT_ID")
	if requests := c.Requests(); len(requests) > 0 {
		t.Errorf("it sent %q", requests)
	}
	c.Write(c.Profile+"/.env", "VERCEL_PROJECT_ID="+fakevendors.Token)
	c.fails("true", abi.NotConfigured, "VERCEL_PROJECT_ID holds a secret")
	c.Write(c.Profile+"/.env", "VERCEL_PROJECT_ID="+fakevendors.VercelProject)
	c.prints("true", "")
}
