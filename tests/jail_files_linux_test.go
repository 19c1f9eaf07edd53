package tests

import (
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/media"
)

func deliverOne(t *testing.T, rt *runtime.Runtime, path string) (media.Receipt, string) {
	t.Helper()
	receipt := must(rt.Session("").DeliverMedia(t.Context(), "jail", "MEDIA:"+path)).Attachments[0]
	content, _ := os.ReadFile(receipt.Path) // there is none unless it was delivered
	return receipt, string(content)
}

func TestFileToolsFindTheJailsOwnTmp(t *testing.T) {
	t.Parallel()
	needFullJail(t)
	u := testenv.NewUser(t)
	u.Write(u.Home+"/secret", "canary")
	twin := must(os.CreateTemp("/tmp", "twin-*.txt"))
	defer os.Remove(twin.Name())
	must(twin.WriteString("the host's"))
	rt := u.Open()
	session, options := rt.Session(""), runtime.FileOptions{Backend: "jail"}

	if receipt, content := deliverOne(t, rt, twin.Name()); receipt.Status != media.NotFound {
		t.Errorf("the host's file was taken for the jail's: %+v, %q", receipt, content)
	}
	for _, name := range []string{twin.Name(), "/var/tmp/made.txt"} {
		output(t, rt, "jail", "printf inside > "+name+"; ln -s "+u.Home+"/secret "+name+".link")
		if receipt, content := deliverOne(t, rt, name); content != "inside" {
			t.Errorf("MEDIA gave %+v, %q", receipt, content)
		}
		if receipt, content := deliverOne(t, rt, name+".link"); receipt.Status != media.Denied {
			t.Errorf("a link led out: %+v, %q", receipt, content)
		}
		var read strings.Builder
		if _, err := session.ReadFile(t.Context(), name, &read, options); read.String() != "inside" {
			t.Errorf("ReadFile gave %q, %v", &read, err)
		}
	}
	must(session.WriteFile(t.Context(), "/tmp/written", strings.NewReader("by the tool"), options))
	onHost := must(session.HostPath(t.Context(), "jail", "/tmp/written"))
	if got := output(t, rt, "jail", "cat /tmp/written"); got != "by the tool" || got != string(must(os.ReadFile(onHost))) {
		t.Errorf("the command read %q", got)
	}
	if back := must(session.SandboxPath(t.Context(), "jail", onHost)); back != "/tmp/written" {
		t.Errorf("%s is %s in the jail", onHost, back)
	}
}

func TestFileToolsObeyJailHide(t *testing.T) {
	t.Parallel()
	needFullJail(t)
	for config, hidden := range map[string]bool{
		"":                               false,
		"terminal.jail_hide: [private/]": true,
		"terminal.jail_hide: [private/]\ngateway.media_source: auto": true,
	} {
		u := testenv.NewUser(t)
		u.Configure(config)
		u.Write(u.Project+"/private/plan.txt", "canary")
		noError(t, os.Symlink("private/plan.txt", u.Project+"/link.txt"))
		rt := u.Open()
		for _, name := range []string{u.Project + "/private/plan.txt", u.Project + "/link.txt"} {
			_, delivered := deliverOne(t, rt, name)
			var read strings.Builder
			_, err := rt.Session("").ReadFile(t.Context(), name, &read, runtime.FileOptions{Backend: "jail"})
			why := must(rt.Session("").WhyPath("jail", name))
			if (delivered == "") != hidden || (read.Len() == 0) != hidden || why.Allowed == hidden {
				t.Errorf("%q, %s: delivered %q, read %q (%v), and why says %+v", config, name, delivered, &read, err, why)
			}
		}
	}
}
