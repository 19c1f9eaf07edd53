package plugins_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// admin returns the manager of the user's managed directory, as somebody with another profile has it.
func (u *user) admin() *plugins.Manager {
	admin := testenv.NewUser(u.T)
	admin.Environ = append(admin.Environ, "HERMES_MANAGED_DIR="+u.Managed)
	return must(must(admin.Open().Plugins()).Managed())
}

func (u *user) rollOut(f *plugins.File, consent plugins.Consent) {
	u.T.Helper()
	_, _, err := u.admin().Install(u.T.Context(), f, plugins.InstallOptions{})
	succeeds(u.T, err)
	consent.Ask = yes.Ask
	succeeds(u.T, u.admin().Enable(u.T.Context(), f.Manifest().Name, consent))
}

func (u *user) managedIndex() string { return u.Managed + "/hermbox/plugins.json" }

func TestUserFollowsEveryManagedChange(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.Write(u.Managed+"/config.yaml", "terminal: {backend: box}")
	u.meets("no backend named", "administrator pins it", "install --managed")
	update := func(f *plugins.File) error {
		_, _, err := u.admin().Install(t.Context(), f, plugins.InstallOptions{})
		return err
	}
	succeeds(t, update(file(honest, "one")))
	u.meets("not enabled", "ask your administrator", "enable box --managed")
	succeeds(t, u.admin().Enable(t.Context(), "BOX", yes))
	u.meets("ran one")
	succeeds(t, update(file(honest, "two")))
	u.meets("ran two")
	fails(t, update(file(edit(honest, "POST /v1/boxes", "POST /v1/*"), "wider")), "asks for more")
	u.meets("ran two")

	report := u.manager().Audit(must(must(u.manager().Find("box")).Open()), nil)
	if status := u.manager().List()[0]; !status.Managed || !report.Managed || !strings.HasPrefix(report.Path, u.Managed) {
		t.Errorf("list gave %+v, and audit %+v", status, report)
	}
	succeeds(t, u.admin().Disable(t.Context(), "box"))
	u.meets("not enabled", "ask your administrator")
	succeeds(t, u.admin().Remove(t.Context(), "box"))
	u.meets("no backend named")
}

func TestUserCannotChangeAManagedPlugin(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	asks := edit(honest, "skip_container_guards: false", "skip_container_guards: true")
	u.enable(file(edit(asks, "BOX_PIN", "BOX_MINE"), "mine"), yes)
	u.Write(u.Profile+"/.env", "BOX_MINE=a-value-of-mine")
	u.meets("ran mine")
	u.rollOut(file(asks, "managed"), plugins.Consent{KeepGuards: true})

	holds := func() {
		t.Helper()
		u.meets("ran managed")
		fails(t, u.exec("BOX", "true").Error, "ran managed")
		if result := u.exec("box", "rm -rf ./build"); result.Status != runtime.StatusRefused {
			t.Fatalf("the user's grant skipped approval: %+v", result)
		}
		fails(t, u.install(file(asks, "later"), plugins.InstallOptions{Consent: yes}), "managed by your administrator")
		fails(t, u.manager().Enable(t.Context(), "Box", yes), "managed by your administrator")
		fails(t, u.manager().Disable(t.Context(), "BOX"), "managed by your administrator")
	}
	holds()
	u.wantStates("enabled overridden")
	if got := u.exec("local", `echo "${BOX_MINE-withheld}"`).Stdout; got != "withheld\n" {
		t.Errorf("the overridden plugin's credential gave %q", got)
	}

	succeeds(t, u.manager().Remove(t.Context(), "box"))
	fails(t, u.manager().Remove(t.Context(), "box"), "managed by your administrator")
	u.wantStates("enabled")
	u.copyIn(u.Profile, asks, "copied")
	holds()

	succeeds(t, u.admin().Disable(t.Context(), "box"))
	u.meets("managed plugin box is installed but not enabled")
}

func TestUsersPluginCannotTakeAManagedKeyOrCredential(t *testing.T) {
	t.Parallel()
	for words, manifest := range map[string]string{
		"a credential of the managed plugin box": edit(honest, "name: box", "name: a"),
		"a setting of box":                       edit(honest, "name: box", "name: box_a\nshort_name: box", "BOX_PIN", "BOX_A_PIN"),
	} {
		u := newUser(t)
		f := file(manifest, "mine")
		name := f.Manifest().Name
		u.enable(f, plugins.Consent{Bind: []string{f.Manifest().Capabilities.HTTP[0].Credential.Env}, Ask: yes.Ask})
		fails(t, u.exec(name, "true").Error, "ran mine")

		u.rollOut(file(honest, "managed"), plugins.Consent{})
		u.meets("ran managed")
		fails(t, u.exec(name, "true").Error, words)
		succeeds(t, u.manager().Remove(t.Context(), name))
		fails(t, u.install(f, plugins.InstallOptions{}), words)
	}
}

func TestOnlyTheAdministratorSetsWhatAGrantCovers(t *testing.T) {
	t.Parallel()
	withCA := edit(honest, "      reason:", "      ca: \"{ca}\"\n      reason:", "  size:", "  ca: {type: string}\n  size:")
	for _, test := range []struct {
		manifest, setting, value string
		programs                 []string
	}{
		{manifest: honest, setting: "url", value: "https://elsewhere.example"},
		{manifest: edit(honest, "type: url,", "type: url, env: BOX_URL,"), setting: "url", value: "https://elsewhere.example"},
		{manifest: withCA, setting: "ca", value: "/mine.pem"},
		{manifest: runsAProgram, setting: "image", value: "mine", programs: []string{"boxctl"}},
		{manifest: isConfined, setting: "network", value: "true"},
	} {
		u := newUser(t)
		key, f := "terminal.box_"+test.setting, file(test.manifest, "")
		inForce := func() bool {
			value, _ := must(u.resident.Config()).Get(key)
			return fmt.Sprint(value.Value) == test.value
		}
		u.rollOut(f, plugins.Consent{Programs: test.programs})
		if err := must(u.cli.Config()).Set(key, test.value); err == nil || !strings.Contains(err.Error(), "administrator") {
			t.Errorf("config set %s gave %v", key, err)
		}
		u.Configure(key + ": " + test.value)
		u.Write(u.Profile+"/.env", fmt.Sprintf("TERMINAL_BOX_%s=%s\nBOX_URL=%[2]s", strings.ToUpper(test.setting), test.value))
		c := must(u.resident.Config())
		if inForce() || c.Chosen(key) || !strings.Contains(strings.Join(c.Warnings(), ""), key+" from "+u.Profile) {
			t.Errorf("%s: the user's value is in force, or is dropped in silence: %q", key, c.Warnings())
		}

		u.Write(u.Managed+"/config.yaml", key+": "+test.value)
		if !inForce() {
			t.Errorf("%s: the administrator's value is not in force", key)
		}
		succeeds(t, os.Remove(u.Managed+"/config.yaml"))
		u.rollOut(f, plugins.Consent{Programs: test.programs, UserSettings: []string{test.setting}})
		_, _, err := u.admin().Install(t.Context(), file(test.manifest, "update"), plugins.InstallOptions{})
		if succeeds(t, err); !inForce() {
			t.Errorf("%s: it was left to users, and the user's value is not in force", key)
		}
	}

	u := newUser(t)
	u.rollOut(file(edit(honest, `, default: "https://api.box.example"`, ""), "one"), plugins.Consent{})
	succeeds(t, must(u.cli.Config()).Set("terminal.box_size", "1"))
	u.meets("terminal.box_url is not set", "ask your administrator")
	fails(t, u.admin().Enable(t.Context(), "box", plugins.Consent{UserSettings: []string{"size"}}), `"size" is not a setting that`)
}

func TestWhichPinsApplyToAManagedPlugin(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.rollOut(file(honest, "one"), plugins.Consent{})
	u.Configure("plugins: {allow: [], trusted_keys: []}")
	u.meets("ran one")
	u.wantStates("enabled")
	u.Configure("plugins: {deny_capabilities: [http]}")
	u.meets("needs the http capability", "change plugins.deny_capabilities")
	u.Configure("")
	u.pin("allow: [other]")
	u.meets("not among those allowed")
	u.pin("trusted_keys: []")
	u.meets("is not signed")

	u.Write(u.Managed+"/config.yaml", "terminal: {backend: box}")
	if slices.ContainsFunc(must(u.cli.Config()).Findings(), func(f config.Finding) bool { return strings.Contains(f.Detail, "plugins.allow") }) {
		t.Error("doctor calls the pin of a managed plugin weak")
	}
}

func TestHalfCopiedStoreFailsClosed(t *testing.T) {
	t.Parallel()
	const module = "/plugins/box/box.wasm"
	for name, test := range map[string]struct {
		damage func(u *user)
		words  string
	}{
		"no module":       {func(u *user) { os.Remove(u.Managed + module) }, "is damaged"},
		"no folders":      {func(u *user) { os.RemoveAll(u.Managed + "/plugins") }, "is damaged"},
		"module cut":      {func(u *user) { _ = os.Truncate(u.Managed+module, 100) }, "has changed"},
		"another module":  {func(u *user) { u.Write(u.Managed+module, string(file(honest, "next").Module())) }, "has changed"},
		"no records":      {func(u *user) { os.Remove(u.managedIndex()) }, "not enabled"},
		"records cut":     {func(u *user) { _ = os.Truncate(u.managedIndex(), 100) }, "plugins.json is damaged"},
		"records emptied": {func(u *user) { u.Write(u.managedIndex(), "") }, "plugins.json is damaged"},
		"later records":   {func(u *user) { u.Write(u.managedIndex(), `{"format":99}`) }, "later hermbox"},
		"only the last good copy": {func(u *user) {
			os.RemoveAll(u.Managed + "/plugins")
			u.Write(u.managedIndex(), "{")
		}, "plugins.json is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.Write(u.Profile+"/.env", "BOX_PIN=a-secret-value\nBOX_REGION=north")
			u.enable(file(edit(honest, "BOX_PIN", "BOX_MINE", "BOX_REGION", ""), "mine"), yes)
			u.rollOut(file(honest, "managed"), plugins.Consent{})
			u.meets("ran managed")
			whole := u.Root + "/whole"
			succeeds(t, os.CopyFS(whole, os.DirFS(u.Managed)))

			test.damage(u)
			resident := u.resident
			for _, u.resident = range []*runtime.Runtime{u.Open(), resident} {
				u.meets("managed plugin box", test.words, "ask your administrator")
				if got := u.exec("local", `echo "${BOX_PIN-no} ${BOX_REGION-no}"`); got.Stdout != "no no\n" {
					t.Errorf("local gave %+v", got)
				}
			}
			succeeds(t, os.RemoveAll(u.Managed))
			succeeds(t, os.Rename(whole, u.Managed))
			u.meets("ran managed")
		})
	}
}

func TestBrokenRecordsAreABrokenPolicy(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.rollOut(file(honest, "one"), plugins.Consent{})
	u.Configure("terminal: {box_size: 1}")
	u.Write(u.managedIndex(), "{")
	if warnings := must(u.cli.Config()).Warnings(); len(warnings) != 1 {
		t.Errorf("want no advice to remove the plugin's keys, got %q", warnings)
	}
	if result := u.exec("local", "true"); result.Error != nil || !strings.Contains(strings.Join(result.Notices, ""), "no managed plugin runs") {
		t.Errorf("without enforce: %+v", result)
	}
	u.Write(u.Managed+"/enforce", "")
	fails(t, u.exec("local", "true").Error, "enforced policy cannot be read", u.managedIndex())
	succeeds(t, u.admin().Enable(t.Context(), "box", yes))
	u.meets("ran one")

	succeeds(t, os.Chmod(u.managedIndex(), 0o666))
	if !slices.ContainsFunc(must(u.cli.Config()).Findings(), func(f config.Finding) bool {
		return strings.HasPrefix(f.Detail, u.managedIndex()+" is writable by ordinary users")
	}) {
		t.Error("doctor passes records that users can write")
	}
}
