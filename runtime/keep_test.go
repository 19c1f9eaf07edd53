package runtime_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

func TestAChangeNeverDestroysAThrowawaySandbox(t *testing.T) {
	u, b := boxUser(t, "container_persistent: false")
	rt := u.Open(b)
	wantOutput(t, run(t, rt, "", "echo $LIFE"), "1\n")
	u.Configure("terminal: {backend: box, container_persistent: false, box_image: large}")
	wantFailure(t, run(t, rt, "", "true"), runtime.StatusError, "without destroying its files")
	wantOutput(t, run(t, rt, "another", "echo $LIFE"), "2\n")
	u.Configure("terminal: {backend: box, container_persistent: false}")
	wantOutput(t, run(t, rt, "", "echo $LIFE"), "1\n")
	b.wantHistory(t, "create small, create large")
}

func TestAJailOutlastsAPauseUnlessALimitIsSet(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	for config, want := range map[string]string{"": "running", "terminal.lifetime_seconds: 300": "stopped"} {
		u := testenv.NewUser(t).WithDefaultBackend()
		u.Configure(config)
		rt := u.Open()
		run(t, rt, "", "true")
		rt.Close()
		sandboxes, _ := rt.Sandboxes()
		dir, yesterday := u.Profile+"/hermbox/sandboxes/", time.Now().Add(-24*time.Hour)
		if err := errors.Join(os.Chtimes(dir+sandboxes[0].ID+"/used", yesterday, yesterday), os.Remove(dir+"swept")); err != nil {
			t.Fatal(err)
		}

		// Any command starts a sweep, and closing the runtime waits for it.
		sweeper := u.Open()
		_, _ = sweeper.Session("").Exec(t.Context(), runtime.Command{Backend: "local", Text: "true"})
		sweeper.Close()
		after, _ := u.Open().Sandboxes()
		i := slices.IndexFunc(after, func(s runtime.SandboxInfo) bool { return s.ID == sandboxes[0].ID })
		if after[i].State != want {
			t.Errorf("with %q the jail is %s", config, after[i].State)
		}
	}
}

func TestAJailSaysWhatAnIdleStopRemoved(t *testing.T) {
	testenv.NeedJail(t)
	t.Parallel()
	u := testenv.NewUser(t)
	u.Configure("terminal: {backend: jail, lifetime_seconds: 1}")
	rt := u.Open()
	wantOutput(t, run(t, rt, "", `touch "$TMPDIR/f"`), "")
	stopped := func() bool { summary, _ := rt.Summary(); return summary.Sandboxes == 0 }
	await(t, "the jail is stopped", stopped)
	wantNotice(t, run(t, rt, "", `touch "$TMPDIR/f"`), "emptied its temporary directory")

	// A transfer that comes first does not keep it from the next command.
	await(t, "the jail is stopped again", stopped)
	u.Configure("terminal: {backend: jail}")
	if err := rt.Reload(); err != nil {
		t.Fatal(err)
	}
	if _, err := rt.Session("").WriteFile(t.Context(), "f", strings.NewReader("x"), runtime.FileOptions{}); err != nil {
		t.Fatal(err)
	}
	wantNotice(t, run(t, rt, "", "true"), "emptied its temporary directory")
	if notices := run(t, rt, "", "true").Notices; len(notices) > 0 {
		t.Errorf("told again: %q", notices)
	}
}

func TestADiagnosticChangesNoSandbox(t *testing.T) {
	u, b := boxUser(t, "")
	rt := u.Open(b)
	try := func(history string) {
		t.Helper()
		if found := rt.TryCommand(t.Context(), ""); len(found) != 1 || found[0].Status != config.OK {
			t.Errorf("got %+v", found)
		}
		b.wantHistory(t, history)
	}
	try("create small, destroy 1")
	if left, _ := rt.Sandboxes(); len(left) > 0 {
		t.Errorf("it has left %+v", left)
	}
	run(t, rt, "", "true")
	try("create small, destroy 1, create small")
	u.Configure("terminal: {backend: box, box_image: large}")
	try("create small, destroy 1, create small, create large, destroy 3")
	u.Configure("terminal: {backend: box}")
	wantOutput(t, run(t, rt, "", "echo $LIFE"), "2\n")
}

func openAt(u *testenv.User, profile string, b *box) *runtime.Runtime {
	options := u.Options(b)
	options.Environ = append(options.Environ[:len(options.Environ):len(options.Environ)], "HERMES_HOME="+profile)
	return u.OpenWith(options)
}

func shellOut(t *testing.T, program string, args ...string) {
	t.Helper()
	if said, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
}

// asFirstRelease takes out of a profile what the first release did not write.
func asFirstRelease(u *testenv.User, profile string) {
	os.Remove(profile + "/hermbox/sandboxes/claimed")
	records, _ := filepath.Glob(profile + "/hermbox/sandboxes/*/sandbox.json")
	for _, path := range records {
		content, _ := os.ReadFile(path)
		u.Write(path, regexp.MustCompile(`"(profile|identity)":"[^"]*",`).ReplaceAllString(string(content), ""))
	}
}

func TestAMovedProfileKeepsItsSandboxAndACopyDoesNot(t *testing.T) {
	for _, name := range []string{"persistent", "throwaway", "persistent, first release", "throwaway, first release"} {
		t.Run(name, func(t *testing.T) {
			u, b := boxUser(t, map[bool]string{false: "container_persistent: false"}[strings.HasPrefix(name, "persistent")])
			run(t, u.Open(b), "", "export WHO=original")
			if strings.HasSuffix(name, "first release") {
				asFirstRelease(u, u.Profile)
			}
			const who = "echo $LIFE $WHO"
			shellOut(t, "cp", "-a", u.Profile, u.Root+"/copy")
			copied := openAt(u, u.Root+"/copy", b)
			if listed, err := copied.Sandboxes(); err != nil || len(listed) > 0 {
				t.Errorf("the copy lists %+v, %v", listed, err)
			}
			result := run(t, copied, "", who)
			wantOutput(t, result, "2\n")
			wantNotice(t, result, "the profile is a copy")

			shellOut(t, "mv", u.Profile, u.Root+"/moved")
			wantOutput(t, run(t, openAt(u, u.Root+"/moved", b), "", who), "1 original\n")
			wantOutput(t, run(t, openAt(u, u.Root+"/copy", b), "", who), "2\n")

			shellOut(t, "cp", "-a", u.Root+"/moved", u.Profile)
			wantOutput(t, run(t, u.Open(b), "", who), "3\n")
		})
	}
}

func TestAFirstReleaseProfileFromAnUnknownPathSaysWhatToDo(t *testing.T) {
	u, b := boxUser(t, "")
	first, second := u.Root+"/first", u.Root+"/second"
	shellOut(t, "mv", u.Profile, first)
	run(t, openAt(u, first, b), "", "true")
	asFirstRelease(u, first)
	shellOut(t, "mv", first, second)
	rt := openAt(u, second, b)
	result := run(t, rt, "", "echo $LIFE")
	wantOutput(t, result, "2\n")
	wantNotice(t, result, "move it back")
	if listed, _ := rt.Sandboxes(); len(listed) != 1 || rt.RemoveSandbox(t.Context(), listed[0].ID, false) != nil {
		t.Fatalf("got %+v", listed)
	}

	shellOut(t, "mv", second, first)
	openAt(u, first, b)
	shellOut(t, "mv", first, second)
	wantOutput(t, run(t, openAt(u, second, b), "", "echo $LIFE"), "1\n")
}

// A placedBox's place is "here" only while that is present or in use, as an engine's socket is.
type placedBox struct {
	*box
	present bool
}

func (w *placedBox) Plan(sandbox backend.Sandbox) (backend.Plan, error) {
	if w.present || sandbox.Profile.HasSandboxAt("here") {
		return backend.Plan{Place: "here"}, nil
	}
	return backend.Plan{Place: "elsewhere"}, nil
}

func TestABackendIsToldWhereTheProfileHasSandboxes(t *testing.T) {
	u, b := boxUser(t, "")
	wantOutput(t, run(t, u.Open(&placedBox{b, true}), "", "echo $LIFE"), "1\n")
	rt := u.Open(&placedBox{b, false})
	wantOutput(t, run(t, rt, "", "echo $LIFE"), "1\n")

	if listed, _ := rt.Sandboxes(); len(listed) != 1 || rt.RemoveSandbox(t.Context(), listed[0].ID, false) != nil {
		t.Fatalf("got %+v", listed)
	}
	wantOutput(t, run(t, rt, "", "echo $LIFE"), "2\n")
	wantNotice(t, run(t, u.Open(&placedBox{b, true}), "", "true"), "keeps its files at another address")
}

func TestAnOpenRuntimeFollowsAProfileWhoseSandboxesWereDeleted(t *testing.T) {
	u, b := boxUser(t, "")
	rt := u.Open(b)
	newID := func() string {
		run(t, rt, "", "true")
		listed, err := rt.Sandboxes()
		if err != nil || len(listed) != 1 {
			t.Fatalf("got %+v, %v", listed, err)
		}
		shellOut(t, "rm", "-r", u.Profile+"/hermbox/sandboxes")
		return listed[0].ID
	}
	if first := newID(); newID() == first {
		t.Error("the ID was made from a salt that no other process can read")
	}
}
