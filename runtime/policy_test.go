package runtime_test

import (
	"bytes"
	"flag"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func TestTheBackendShownIsTheBackendThatRuns(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	u := testenv.NewUser(t).WithDefaultBackend()
	rapid.Check(t, func(t *rapid.T) {
		// Each layer may be silent or name a backend, and the strongest that speaks must win.
		want, pinned := "local", false
		layer := func(label, format string, managed bool) string {
			name := rapid.SampledFrom([]string{"", "", "", "one", "two", "TWO", "absent"}).Draw(t, label)
			if name == "" {
				return ""
			}
			want, pinned = strings.ToLower(name), managed
			return strings.ReplaceAll(format, "NAME", name)
		}
		u.Write(u.Project+"/.env", "TERMINAL_ENV=one\n") // which is no layer at all
		u.Write(u.Profile+"/.env", layer("profile .env", "TERMINAL_ENV=NAME\n", false))
		options := u.Options(newBox("one"), newBox("two"))
		options.Bundled = nil // so the default is local
		options.Environ = append(slices.Clone(u.Environ), strings.Fields(layer("environment", "TERMINAL_ENV=NAME", false))...)
		options.Overlay = strings.Fields(layer("overlay", "backend=NAME", false))
		u.Configure(layer("profile", "terminal: {backend: NAME}", false))
		u.Write(u.Managed+"/.env", "# policy\n"+layer("managed .env", "TERMINAL_ENV=NAME\n", true))
		u.Write(u.Managed+"/config.yaml", "# policy\n"+layer("managed", "terminal: {backend: NAME}", true))

		rt, err := runtime.Open(options)
		if err != nil {
			t.Fatal(err)
		}
		defer rt.Close()
		cfg, _ := rt.Config()
		shown, _ := cfg.Get("terminal.backend")
		summary, _ := rt.Summary()
		if !strings.EqualFold(shown.Value.(string), want) || shown.Pinned != pinned || summary.Backend != want {
			t.Fatalf("shown %+v and summarised %+v, want %s", shown, summary, want)
		}

		asked := rapid.SampledFrom([]string{"", "", "local", "one"}).Draw(t, "call")
		result, _ := rt.Session("").Exec(t.Context(), runtime.Command{Backend: asked, Text: `printf %s "${RAN_ON-local}"`})
		status := runtime.StatusOK
		switch {
		case asked != "" && asked != want && pinned:
			want, status = "", runtime.StatusRefused
		case asked != "":
			want = asked
		case want == "absent":
			want, status = "", runtime.StatusError
		}
		if result.Stdout != want || result.Status != status || status == runtime.StatusOK && result.Backend != want {
			t.Fatalf("got %+v, want %s on %q", result, status, want)
		}
	})
}

func TestResidentRuntimeFollowsThePolicyFiles(t *testing.T) {
	u := testenv.NewUser(t)
	var warnings bytes.Buffer
	options := u.Options(newBox("box"))
	options.Logger = slog.New(slog.NewTextHandler(&warnings, nil))
	rt := u.OpenWith(options)
	const where = `echo ${RAN_ON-local}`
	wantOutput(t, run(t, rt, "", where), "local\n")

	u.Write(u.Managed+"/config.yaml", "terminal: {backend: box}")
	wantOutput(t, run(t, rt, "", where), "box\n")

	u.Write(u.Managed+"/config.yaml", "terminal: {backend: box")
	wantOutput(t, run(t, rt, "", where), "box\n")
	for _, process := range []*runtime.Runtime{rt, rt, u.Open(newBox("box"))} {
		result := run(t, process, "", where)
		wantOutput(t, result, "box\n")
		wantNotice(t, result, "last good copy")
	}
	refused, _ := rt.Session("").Exec(t.Context(), runtime.Command{Backend: "local"})
	wantNotice(t, refused, "last good copy")
	u.Configure("terminal: {timeout: 60}") // a further reload must not warn again
	wantOutput(t, run(t, rt, "", where), "box\n")
	if strings.Count(warnings.String(), "level=WARN") != 1 || !strings.Contains(warnings.String(), u.Managed+"/config.yaml") {
		t.Errorf("warnings: %s", &warnings)
	}

	u.Write(u.Managed+"/enforce", "")
	wantFailure(t, run(t, rt, "", where), runtime.StatusRefused, "config.yaml")
	os.Remove(u.Managed + "/enforce")

	u.Configure("terminal: [")
	wantFailure(t, run(t, rt, "", where), runtime.StatusError, u.Profile+"/config.yaml")
	u.Configure("")
	wantOutput(t, run(t, rt, "", where), "box\n")
}

func TestPinsBeatACallsChoices(t *testing.T) {
	u := testenv.NewUser(t)
	u.Write(u.Managed+"/config.yaml", "terminal: {timeout: 1, cwd: "+u.Home+"}")
	result, _ := u.Open().Session("").Exec(t.Context(), runtime.Command{Text: "pwd; sleep 300", Timeout: time.Hour, Cwd: "/"})
	if result.Status != runtime.StatusTimeout || result.Stdout != u.Home+"\n" {
		t.Errorf("got %+v", result)
	}
	wantNotice(t, result, "terminal.timeout")
	wantNotice(t, result, "terminal.cwd")
}

func TestAWrongValueBreaksOnlyItsOwnBackend(t *testing.T) {
	u := testenv.NewUser(t)
	u.Configure("terminal: {box_url: nonsense}")
	rt := u.Open(newBox("box"))
	wantOutput(t, run(t, rt, "", "echo fine"), "fine\n")
	result, _ := rt.Session("").Exec(t.Context(), runtime.Command{Backend: "box"})
	wantFailure(t, result, runtime.StatusError, "terminal.box_url")
}

func TestDescribeLeavesThisMachineOutOfARemoteBackend(t *testing.T) {
	u, remote := testenv.NewUser(t), newBox("far")
	remote.manifest.Flags.IsRemote = true
	rt := u.Open(remote)
	for name, wantHost := range map[string]bool{"local": true, "far": false} {
		d, err := rt.Describe(name)
		if err != nil || strings.Contains(d.Text, u.Project) != wantHost || (d.Home == u.Home) != wantHost || (d.OS != "") != wantHost {
			t.Errorf("%s: got %+v, %v", name, d, err)
		}
	}
}

func TestBadCommandsAreNamed(t *testing.T) {
	rt := testenv.NewUser(t).Open()
	wantFailure(t, run(t, rt, "", "echo \x00"), runtime.StatusError, "zero byte")
	wantFailure(t, run(t, rt, "", strings.Repeat(" ", runtime.MaxCommandSize+1)), runtime.StatusError, "longer than")
}
