package plugins_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/acmebox"
	"github.com/hermbox/hermbox/runtime"
)

func TestResidentRuntimeFollowsEveryChange(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.meets("no backend named")
	u.add(file(honest, "one"))
	u.meets("not enabled", "plugins enable box")
	if checks := must(u.resident.Health(t.Context(), "box")); checks[0].OK {
		t.Errorf("a disabled plugin was loaded for doctor: %+v", checks)
	}
	fails(t, u.manager().Enable(t.Context(), "box", plugins.Consent{}), "was not enabled")
	u.meets("not enabled")
	succeeds(t, u.manager().Enable(t.Context(), "BOX", yes))
	u.meets("ran one")
	u.add(file(honest, "two"))
	u.meets("ran two")
	succeeds(t, u.manager().Disable(t.Context(), "box"))
	u.meets("not enabled")
	succeeds(t, u.manager().Remove(t.Context(), "box"))
	u.meets("no backend named")

	var logged []string
	for _, entry := range must(u.cli.Log(-1)) {
		if entry.Kind == "grant" && entry.Plugin == "box" && len(entry.SHA256) == 64 {
			logged = append(logged, entry.Decision)
		}
	}
	if want := []string{"install", "enable", "update", "disable", "remove"}; !slices.Equal(logged, want) {
		t.Errorf("the log has %q, want %q", logged, want)
	}
}

func TestDisabledPluginDeclaresItsKeys(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.add(file(honest, ""))
	if got := must(u.resident.Config()).Int("terminal.box_size"); got != 5120000 {
		t.Errorf("the default came back as %d", got)
	}
	for _, b := range must(u.resident.Backends()) {
		if b.Enabled == (b.Name == "box") {
			t.Errorf("got %+v", b)
		}
	}
}

func TestChangedFileDoesNotLoad(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.enable(file(honest, "one"), yes)
	u.meets("ran one")
	u.Write(u.path(), string(module(honest, "impostor")))
	u.meets("has changed since it was installed")
	u.resident = u.Open()
	u.meets("has changed since it was installed")
	fails(t, u.manager().Enable(t.Context(), "box", yes), "has changed")
	if got := u.manager().List()[0]; got.State != "broken" || got.Enabled {
		t.Errorf("list gave %+v", got)
	}
	u.Write(u.path(), string(module(honest, "one")))
	u.meets("ran one")
}

func TestDigestIsOfTheBytesThatAreCompiled(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.enable(file(honest, "one"), yes)
	u.Configure("terminal: {backend: box}")
	u.Write(u.Profile+"/.env", "BOX_PIN=a-secret-value")
	if problem := must(u.resident.Summary()).Problem; problem != nil { // it checks the file, and compiles nothing
		t.Fatal(problem)
	}
	before := must(os.Stat(u.path()))
	u.Write(u.path(), string(module(honest, "two")))
	succeeds(t, os.Chtimes(u.path(), before.ModTime(), before.ModTime()))
	succeeds(t, os.RemoveAll(u.Profile+"/hermbox/compiled"))
	u.meets("has changed since it was installed")
}

func TestBrokenPluginStopsNothingElse(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(u *user){
		"missing file":  func(u *user) { os.Remove(u.path()) },
		"emptied file":  func(u *user) { u.Write(u.path(), "") },
		"damaged index": func(u *user) { u.Write(u.Profile+"/hermbox/plugins.json", `{"format":1,"da`) },
		"copied rubbish": func(u *user) {
			os.Remove(u.Profile + "/hermbox/plugins.json")
			u.Write(u.path(), "rubbish")
		},
		"key that cannot be declared": func(u *user) {
			index := u.Profile + "/hermbox/plugins.json"
			u.Write(index, edit(string(must(os.ReadFile(index))), `"type":"int"`, `"type":"bool"`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.enable(file(honest, "one"), yes)
			damage(u)
			u.cli, u.resident = u.Open(), u.Open()
			if result := u.exec("box", "true"); result.Error == nil || strings.Contains(result.Error.Message, "ran one") {
				t.Errorf("the plugin gave %+v", result)
			}
			if result := u.exec("local", "echo fine"); result.Stdout != "fine\n" {
				t.Errorf("local gave %+v", result)
			}
			succeeds(t, u.manager().Remove(t.Context(), "box"))
			u.enable(file(honest, "two"), yes)
			u.meets("ran two")
		})
	}
}

func TestLaterIndexIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.Write(u.Profile+"/hermbox/plugins.json", `{"format":99}`)
	fails(t, u.install(file(honest, ""), plugins.InstallOptions{}), "later hermbox")
}

func TestHermesFoldersAreLeftAlone(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{{"plugin.yaml"}, {"plugin.yaml", "__init__.py", "helper.wasm"}} {
		u := newUser(t)
		for _, name := range names {
			u.Write(u.Profile+"/plugins/box/"+name, "Hermes's")
		}
		fails(t, u.install(file(honest, ""), plugins.InstallOptions{}), "not hermbox's")
		fails(t, u.manager().Remove(t.Context(), "box"), "no plugin named")
		if left := must(os.ReadDir(u.Profile + "/plugins/box")); len(left) != len(names) || len(u.manager().List()) != 0 {
			t.Errorf("the folder holds %v, and list gave %v", left, u.manager().List())
		}
	}
}

func TestRemoveDeletesOnlyThePlugin(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.add(file(honest, ""))
	u.Write(u.Profile+"/plugins/box/notes", "mine")
	succeeds(t, u.manager().Remove(t.Context(), "box"))
	u.Write(u.Project+"/work/a.wasm", string(module(edit(honest, "name: box", "name: linked"), "")))
	succeeds(t, os.Symlink(u.Project+"/work", u.Profile+"/plugins/linked"))
	succeeds(t, u.manager().Remove(t.Context(), "linked"))
	if exists(u.path()) || !exists(u.Profile+"/plugins/box/notes") || exists(u.Profile+"/plugins/linked") || !exists(u.Project+"/work/a.wasm") {
		t.Error("remove deleted too much or too little")
	}
	fails(t, u.manager().Remove(t.Context(), "../hermbox"), "no plugin named")
}

func TestCopiedPluginIsDisabledUntilEnabled(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.Write(u.Profile+"/plugins/box/any.wasm", string(module(honest, "copy")))
	u.meets("not enabled")
	succeeds(t, u.manager().Enable(t.Context(), "box", yes))
	u.meets("ran copy")

	succeeds(t, os.RemoveAll(u.Profile+"/plugins/box"))
	u.add(file(honest, "new"))
	u.meets("not enabled")
}

func TestParallelInstallsAllLand(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	var installs sync.WaitGroup
	for i := range 12 {
		installs.Go(func() {
			if err := u.install(file(edit(honest, "name: box", fmt.Sprint("name: box", i/2)), fmt.Sprint(i)), plugins.InstallOptions{}); err != nil {
				t.Error(err)
			}
		})
	}
	installs.Wait()
	if all := u.manager().List(); len(all) != 6 || slices.ContainsFunc(all, func(s plugins.Status) bool { return s.Problem != nil }) {
		t.Errorf("got %+v", all)
	}
}

func TestPluginThatRunsCommands(t *testing.T) {
	t.Parallel()
	const dir, token = "../../plugins-wasm/acmebox", "a-token-for-tests"
	u := newUser(t)
	server := must(acmebox.Start("127.0.0.1:0", token, t.TempDir()))
	t.Cleanup(server.Close)
	u.Write(u.Profile+"/.env", "ACMEBOX_TOKEN="+token+"\nTERMINAL_ACMEBOX_URL="+server.URL)
	u.enable(must(plugins.Parse(dir, must(plugins.Build(t.Context(), dir, os.Environ())), nil)), yes)

	// Whatever a plugin reports as a session's state is its own word. It comes back to
	// that plugin, which is the control, and goes nowhere else.
	const look = `echo "$FORGED"; type -t ls; pwd`
	u.exec("acmebox", `export FORGED=yes BASH_ENV=/nowhere; ls() { :; }; cd /`)
	if result := u.exec("acmebox", look); result.Stdout != "yes\nfunction\n/\n" {
		t.Fatalf("the control gave %+v", result)
	}
	if result := u.exec("local", look); result.Stdout != "\nfile\n"+u.Project+"\n" {
		t.Errorf("state crossed to another backend: %+v", result)
	}

	// A command that an update overtakes ends on the old module. No later one uses it,
	// although it has left a runner open.
	overtaken := make(chan runtime.Result)
	go func() {
		overtaken <- u.exec("acmebox", fmt.Sprintf(`cd %q; touch started; until [ -e go ]; do sleep 0.05; done; sleep 0.2; echo done`, u.Project))
	}()
	for !exists(u.Project + "/started") {
		select {
		case result := <-overtaken:
			t.Fatalf("got %+v", result)
		case <-time.After(10 * time.Millisecond):
		}
	}
	u.exec("acmebox", "true")
	u.add(file(string(must(os.ReadFile(dir+"/plugin.yaml"))), "the update"))
	during := u.exec("acmebox", "true")
	u.Write(u.Project+"/go", "")
	if result := <-overtaken; result.Stdout != "done\n" || result.Error != nil {
		t.Errorf("the overtaken command gave %+v, %v", result, result.Error)
	}
	for _, result := range []runtime.Result{during, u.exec("acmebox", "true")} {
		if result.Error == nil || !strings.Contains(result.Error.Message, "ran the update") {
			t.Errorf("after an update: %+v", result)
		}
	}
}

func BenchmarkInstalled(b *testing.B) {
	for _, count := range []int{0, 100} {
		u := newUser(b)
		for i := range count {
			u.enable(file(edit(honest, "name: box", fmt.Sprint("name: box", i), "BOX_", fmt.Sprintf("BOX%d_", i)), ""), yes)
		}
		b.Run(fmt.Sprint("open/", count), func(b *testing.B) {
			for b.Loop() {
				must(runtime.Open(u.Options())).Close()
			}
		})
		b.Run(fmt.Sprint("current/", count), func(b *testing.B) {
			for b.Loop() {
				must(u.cli.Config())
			}
		})
	}
}
