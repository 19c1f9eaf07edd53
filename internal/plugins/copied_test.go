package plugins_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/wasmtest"
)

func bare(mark string) string {
	reply := `{"error":{"kind":"unsupported","message":"ran ` + mark + `"}}`
	return string(wasmtest.Module{Execute: wasmtest.Reply(reply)}.Bytes())
}

// copyIn puts a module that has no manifest inside it in a directory's plugins, beside its plugin.yaml.
func (u *user) copyIn(dir, manifest, mark string) (folder string) {
	folder = dir + "/plugins/box"
	u.Write(folder+"/module.wasm", bare(mark))
	u.Write(folder+"/plugin.yaml", manifest)
	return folder
}

func (u *user) states() string {
	var states []string
	for _, status := range u.manager().List() {
		states = append(states, status.State)
	}
	return strings.Join(states, " ")
}

func (u *user) wantStates(want string) {
	u.T.Helper()
	if got := u.states(); got != want {
		u.T.Fatalf("list says %q, want %q: %+v", got, want, u.manager().List())
	}
}

func TestModuleBesideItsManifestIsOffered(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	folder := u.copyIn(u.Profile, "\ufeff"+strings.ReplaceAll(honest, "\n", "\r\n"), "one")
	u.wantStates("disabled")
	u.meets("not enabled", "plugins enable box")

	var shown *plugins.Report
	succeeds(t, u.manager().Enable(t.Context(), "box", plugins.Consent{Ask: func(_ context.Context, r *plugins.Report) (bool, error) {
		shown = r
		return true, nil
	}}))
	if installed := must(plugins.Read(folder)); shown.SHA256 != installed.SHA256() || len(shown.Capabilities.HTTP) != 1 {
		t.Errorf("an install would have %s, and enable showed %+v", installed.SHA256(), shown)
	}
	u.meets("ran one")
	if string(must(os.ReadFile(folder+"/module.wasm"))) != bare("one") {
		t.Error("enabling rewrote the module")
	}

	succeeds(t, u.manager().Remove(t.Context(), "box"))
	if exists(folder) {
		t.Error("remove left a folder that would stop an install")
	}
}

func TestCopiedPluginThatChangesDoesNotLoad(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(u *user, folder string){
		"module": func(u *user, folder string) { u.Write(folder+"/module.wasm", bare("impostor")) },
		"manifest": func(u *user, folder string) {
			u.Write(folder+"/plugin.yaml", edit(honest, "POST /v1/boxes", "POST /*"))
		},
		"missing manifest": func(_ *user, folder string) { os.Remove(folder + "/plugin.yaml") },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			folder := u.copyIn(u.Profile, honest, "one")
			succeeds(t, u.manager().Enable(t.Context(), "box", yes))
			u.meets("ran one")
			change(u, folder)
			u.meets("install it again")
			fails(t, u.manager().Enable(t.Context(), "box", yes), "install it again")
			u.wantStates("broken")

			u.copyIn(u.Profile, honest, "two")
			u.add(must(plugins.Read(folder)))
			u.meets("ran two")
		})
	}
}

func TestCopiedPluginMeetsTheChecksOfAnInstall(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	folder := u.copyIn(u.Profile, honest, "one")
	enable := func() error { return u.manager().Enable(t.Context(), "box", yes) }
	u.pin("allow: [other]")
	fails(t, enable(), "not among those allowed")
	u.pin("trusted_keys: [" + u.keygen("author") + "]")
	fails(t, enable(), "is not signed")
	u.Write(folder+"/module.wasm.minisig", string(u.sign(file(honest, "another"), "author").Signature()))
	fails(t, enable(), "does not match")
	u.Write(folder+"/module.wasm.minisig", string(u.sign(file(honest, "one"), "author").Signature()))
	succeeds(t, enable())
	u.meets("ran one")
}

func TestCopiedPluginsFaultIsNamed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	folder := u.copyIn(u.Profile, edit(honest, "transport:", "transprot:"), "one")
	u.meets("plugin.yaml", "transprot")
	u.copyIn(u.Profile, edit(honest, "name: box", "name: crate"), "one")
	u.meets("is named crate", "rename the folder")
	succeeds(t, os.Remove(folder+"/plugin.yaml"))
	u.meets("no plugin.yaml beside it")

	u.copyIn(u.Profile, honest, "one")
	succeeds(t, os.Rename(folder, u.Profile+"/plugins/Box"))
	fails(t, plugins.Scan(u.Profile).Problem, "plugins/Box is named box")
}

func TestCopiedPluginUpdatedInPlaceStillFollowsItsFiles(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	folder := u.copyIn(u.Profile, honest, "one")
	succeeds(t, u.manager().Enable(t.Context(), "box", yes))
	for _, version := range []string{"2.0.0", "3.0.0"} {
		u.Write(folder+"/plugin.yaml", edit(honest, "1.0.0", version))
		u.meets("has changed", "plugins update box "+folder)
		u.add(must(plugins.Read(folder)))
		u.meets("ran one")
	}
	if string(must(os.ReadFile(folder+"/module.wasm"))) != bare("one") {
		t.Error("the update rewrote the module")
	}

	u.Write(folder+"/plugin.yaml", edit(honest, "POST /v1/boxes", "POST /*"))
	fails(t, u.install(must(plugins.Read(folder)), plugins.InstallOptions{}), "asks for more")
	u.meets("has changed")
}
