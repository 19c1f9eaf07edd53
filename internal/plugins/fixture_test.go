package plugins_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/wasmtest"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime"
)

const honest = `name: box
version: 1.0.0
kind: backend
abi: 1
transport: simple
flags: {skip_container_guards: false, strip_env_keys: [BOX_REGION], session_isolated_when_nonpersistent: true}
settings:
  url: {type: url, default: "https://api.box.example"}
  size: {type: int, default: 5120000}
capabilities:
  http:
    - origin: "{url}"
      allow: ["POST /v1/boxes", "DELETE /v1/boxes/*"]
      credential: {env: BOX_PIN, header: Authorization}
      reason: Runs boxes
`

const runsAProgram = `name: box
version: 1.0.0
kind: backend
abi: 1
transport: duplex
settings:
  image: {type: string, default: small}
capabilities:
  process: {programs: [boxctl], templates: {run: [exec, "{image}", "{command}"]}, reason: Runs boxes}
`

const isConfined = `name: box
version: 1.0.0
kind: backend
abi: 1
transport: duplex
flags: {is_remote: false, is_container: false, skip_container_guards: true}
capabilities:
  confined: {reason: Runs commands}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// edit replaces pairs of texts, each of which must be there.
func edit(text string, pairs ...string) string {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if !strings.Contains(text, pairs[0]) {
			panic("no " + pairs[0] + " to replace")
		}
		text = strings.ReplaceAll(text, pairs[0], pairs[1])
	}
	return text
}

// module returns a plugin whose execute fails with "ran" and the mark, so that a test can
// tell which module ran. Its manifest is not checked.
func module(manifest, mark string, imports ...string) []byte {
	m := wasmtest.Module{Execute: wasmtest.Reply(fmt.Sprintf(`{"error":{"kind":"unsupported","message":"ran %s"}}`, mark))}
	for _, name := range imports {
		m.Imports = append(m.Imports, wasmtest.Import{Module: abi.HostModule, Name: name, Type: wasmtest.TypeBlock})
	}
	return must(wasm.Pack(m.Bytes(), []byte(manifest)))
}

func file(manifest, mark string, imports ...string) *plugins.File {
	return must(plugins.Parse("box.wasm", module(manifest, mark, imports...), nil))
}

var yes = plugins.Consent{Ask: func(context.Context, *plugins.Report) (bool, error) { return true, nil }}

// A user changes plugins through one runtime and runs commands in another, as a command
// line and a resident server would.
type user struct {
	*testenv.User
	cli, resident *runtime.Runtime
}

func newUser(t testing.TB) *user {
	u := &user{User: testenv.NewUser(t)}
	u.cli, u.resident = u.Open(), u.Open()
	return u
}

func (u *user) manager() *plugins.Manager { return must(u.cli.Plugins()) }

func (u *user) install(f *plugins.File, options plugins.InstallOptions) error {
	_, _, err := u.manager().Install(u.T.Context(), f, options)
	return err
}

func (u *user) add(f *plugins.File) {
	u.T.Helper()
	succeeds(u.T, u.install(f, plugins.InstallOptions{}))
}

func (u *user) enable(f *plugins.File, consent plugins.Consent) {
	u.T.Helper()
	u.add(f)
	succeeds(u.T, u.manager().Enable(u.T.Context(), f.Manifest().Name, consent))
}

func (u *user) exec(backend, text string) runtime.Result {
	result, _ := u.resident.Session("").Exec(u.T.Context(), runtime.Command{Backend: backend, Text: text}) // the result holds the error
	return result
}

// meets checks what stops a command on the backend box.
func (u *user) meets(words ...string) {
	u.T.Helper()
	result := u.exec("box", "true")
	if result.Error == nil {
		u.T.Fatalf("want %q, got %+v", words, result)
	}
	fails(u.T, result.Error, words...)
}

func (u *user) pin(yaml string) { u.Write(u.Managed+"/config.yaml", "plugins: {"+yaml+"}\n") }
func (u *user) path() string    { return u.Profile + "/plugins/box/box.wasm" }

func (u *user) sign(f *plugins.File, key string) *plugins.File {
	return must(plugins.Parse("box.wasm", f.Module(), must(plugins.Sign(f, u.Root+"/"+key+".key", nil))))
}

func (u *user) keygen(key string) string { return must(plugins.GenerateKey(u.Root+"/"+key+".key", "")) }

func succeeds(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error with %q", words)
	}
	flat := abi.AsError(err)
	for _, word := range words {
		if !strings.Contains(flat.Message+"; "+flat.Hint, word) || flat.Kind == abi.Internal {
			t.Fatalf("want %q, got %+v", word, *flat)
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
