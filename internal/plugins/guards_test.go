package plugins_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/wasmtest"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime"
)

func TestBadFileLeavesTheInstalledVersion(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.enable(file(honest, "one"), yes)
	good := module(honest, "two", abi.FuncHTTPRequest)
	path := u.Project + "/new.wasm"
	try := func() error {
		f, err := plugins.Read(path)
		if err != nil {
			return err
		}
		return u.install(f, plugins.InstallOptions{})
	}
	for words, data := range map[string][]byte{
		"the file is empty":             {},
		"cut short":                     good[:len(good)-9],
		"not a WebAssembly module":      []byte("<html>Not found</html>"),
		"no hermbox.manifest":           wasmtest.Module{}.Bytes(),
		"needs ABI 2":                   module(edit(honest, "abi: 1", "abi: 2"), ""),
		"cannot be loaded":              must(wasm.Pack(wasmtest.Module{Execute: []byte{0xff}}.Bytes(), []byte(honest))),
		`does not export "execute"`:     must(wasm.Pack([]byte("\x00asm\x01\x00\x00\x00"), []byte(honest))),
		"is reserved":                   module(edit(runsAProgram, "name: box", "name: managed_modal"), ""),
		"not a valid name":              module(edit(honest, "name: box", `name: "box\e[2K"`), ""),
		"no control characters":         module(honest+`display_name: "Box\e]0;x\a"`, ""),
		"without the process capabilit": module(honest, "", abi.FuncProcessRun),
	} {
		u.Write(path, string(data))
		err := try()
		if fails(t, err, words); strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Errorf("%q is not one plain line", err)
		}
		u.meets("ran one")
	}
	succeeds(t, os.Truncate(path, plugins.MaxSize+1))
	fails(t, try(), "larger than the limit of 64 MiB")
	fails(t, u.install(file(honest, "two"), plugins.InstallOptions{SHA256: strings.Repeat("0", 64)}), "SHA-256")
	u.meets("ran one")

	u.Write(path, string(good))
	succeeds(t, try())
	u.meets("ran two")
}

func TestAnothersCredentialNeedsBind(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ name, variable, why string }{
		{"box", "OTHER_TOKEN", "does not start with BOX_"},
		{"github", "GITHUB_TOKEN", "other programs use"},
		{"box", "BOX_TWO_TOKEN", "the backend box_two's"},
		{"box_two_x", "BOX_TWO_X_TOKEN", "the backend box_two's"},
	} {
		u := newUser(t)
		u.add(file(edit(honest, "name: box", "name: box_two", "BOX_PIN", "BOX_TWO_X_TOKEN"), ""))
		u.add(file(edit(honest, "name: box", "name: "+test.name, "BOX_PIN", test.variable), ""))
		fails(t, u.manager().Enable(t.Context(), test.name, yes), test.why, "--bind "+test.variable)
		succeeds(t, u.manager().Enable(t.Context(), test.name, plugins.Consent{Bind: []string{test.variable}, Ask: yes.Ask}))
	}

	// A false claim does not dispossess the owner.
	u := newUser(t)
	u.add(file(edit(honest, "name: box", "name: thief"), ""))
	u.enable(file(honest, ""), yes)
}

func TestAnothersSettingIsRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.add(file(edit(honest, "size:", "two_url:"), ""))
	fails(t, u.install(file(edit(honest, "name: box", "name: box_two"), ""), plugins.InstallOptions{}), "terminal.box_two_url", "a setting of box")
	u.add(file(edit(honest, "name: box", "name: box_three"), ""))
}

func TestProgramMustBeNamed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.add(file(runsAProgram, ""))
	fails(t, u.manager().Enable(t.Context(), "box", yes), "--allow-program boxctl")
	fails(t, u.manager().Enable(t.Context(), "box", plugins.Consent{Programs: []string{"boxctl", "other"}, Ask: yes.Ask}), `does not ask for "other"`)
	succeeds(t, u.manager().Enable(t.Context(), "box", plugins.Consent{Programs: []string{"boxctl"}, Ask: yes.Ask}))
	u.add(file(runsAProgram, "two"))
	fails(t, u.install(file(edit(runsAProgram, "default: small", "default: other"), ""), plugins.InstallOptions{}), "asks for more")
	fails(t, u.install(file(edit(runsAProgram, "[exec,", "[exec, --root,"), ""), plugins.InstallOptions{}), "asks for more")
	fails(t, u.install(file(edit(runsAProgram, "boxctl", "other"), ""), plugins.InstallOptions{Consent: yes}), "--allow-program other")
}

func TestGuardsAreSkippedOnlyWhenGranted(t *testing.T) {
	t.Parallel()
	asks := edit(honest, "skip_container_guards: false", "skip_container_guards: true")
	for name, test := range map[string]struct {
		manifest, pins string
		consent        plugins.Consent
		skips          bool
	}{
		"granted":     {manifest: asks, skips: true},
		"not asked":   {manifest: honest},
		"turned down": {manifest: asks, consent: plugins.Consent{KeepGuards: true}},
		"denied":      {manifest: asks, pins: "deny_capabilities: [skip_container_guards]"},
		"not remote":  {manifest: edit(asks, "flags: {", "flags: {is_remote: false, ")},
		"confined":    {manifest: isConfined},
		"process":     {manifest: runsAProgram, consent: plugins.Consent{Programs: []string{"boxctl"}}},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			test.consent.Ask = yes.Ask
			u.enable(file(test.manifest, "one"), test.consent)
			u.pin(test.pins)
			u.Configure("terminal: {checkpoints: false}") // what can be undone would not ask
			update := file(test.manifest, "two")
			u.add(update)
			result := u.exec("box", "rm -rf ./build")
			if refused := result.Status == runtime.StatusRefused; refused == test.skips {
				t.Errorf("got %+v, %v", result, result.Error)
			}
			if shown := u.manager().Audit(update, nil).EffectiveFlags.SkipContainerGuards; shown != test.skips {
				t.Errorf("the audit shows %v", shown)
			}
		})
	}
}

func TestWiderUpdateAsks(t *testing.T) {
	t.Parallel()
	for shown, change := range map[string][]string{
		"GET /v1/keys":          {`"POST /v1/boxes"`, `"POST /v1/boxes", "GET /v1/keys"`},
		"POST /v1/*":            {"POST /v1/boxes", "POST /v1/*"},
		"https://other.example": {"api.box.example", "other.example"},
		"BOX_ADMIN":             {"BOX_PIN", "BOX_ADMIN"},
		"X-Echo":                {"Authorization", "X-Echo"},
		"without approval":      {"skip_container_guards: false", "skip_container_guards: true"},
		"cached files":          {"flags: {", "flags: {cache_path_base: /cache, "},
		"is_remote: false":      {"flags: {", "flags: {is_remote: false, "},
		"keeps BOX_REGION":      {"[BOX_REGION]", "[]"},
		"reads $BOX_URL":        {"type: url,", "type: url, env: BOX_URL,"},
		"one sandbox":           {"nonpersistent: true", "nonpersistent: false"},
		"websocket":             {"  http:", `  websocket: [{origin: "{url}", allow: ["GET /ws"], reason: Streams}]` + "\n  http:"},
	} {
		t.Run(shown, func(t *testing.T) {
			u := newUser(t)
			u.enable(file(honest, "one"), yes)
			wider := file(edit(honest, change...), "two")
			fails(t, u.install(wider, plugins.InstallOptions{}), "asks for more", "1.0.0 stays")
			u.meets("ran one")
			succeeds(t, u.install(wider, plugins.InstallOptions{Consent: plugins.Consent{Ask: func(_ context.Context, r *plugins.Report) (bool, error) {
				return slices.ContainsFunc(r.Changes.Wider, func(line string) bool { return strings.Contains(line, shown) }), nil
			}}}))
			u.meets("ran two")
		})
	}

	u := newUser(t)
	u.enable(file(honest, "one"), yes)
	u.add(file(edit(honest, `, "DELETE /v1/boxes/*"`, "", "1.0.0", "2.0.0", "Runs boxes", "Other words"), "narrower"))
	u.meets("ran narrower")
	fails(t, u.install(file(honest, "one"), plugins.InstallOptions{}), "asks for more")
}

func TestAnswerCoversOnlyWhatWasShown(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.add(file(honest, "shown"))
	questions := 0
	err := u.manager().Enable(t.Context(), "box", plugins.Consent{Ask: func(context.Context, *plugins.Report) (bool, error) {
		if questions++; questions == 1 {
			u.add(file(honest, "swapped"))
		}
		return questions == 1, nil
	}})
	fails(t, err, "was not enabled")
	u.meets("not enabled")
}
