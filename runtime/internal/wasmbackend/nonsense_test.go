package wasmbackend

import (
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/wasmtest"
	"github.com/hermbox/hermbox/internal/wasm"
)

func TestNonsenseIsNeverSuccess(t *testing.T) {
	execute := func(reply string) (int, error) {
		module := wasmtest.Module{Execute: wasmtest.Reply(reply)}.Bytes()
		p := New(abi.Manifest{Name: "tiny", Transport: abi.Duplex}, func() (wasm.Source, error) {
			return wasm.Source{Digest: "tiny", Read: func() ([]byte, error) { return module, nil }}, nil
		}, Host{CacheDir: t.TempDir() + "/compiled", Limits: wasm.DefaultLimits()})
		defer p.Close()
		return p.Execute(t.Context(), trick("", ""), newStreams(t).command)
	}
	for reply, words := range map[string]string{
		`hello`:                         "not valid",
		`[]`:                            "not valid",
		`{"result":{"exit_code":"0"}}`:  "not valid",
		`{"result":{"exit_code":0}} {}`: "not valid",
		`null`:                          "neither a result nor an error",
		`{"exit_code":0}`:               "neither a result nor an error",
		`{"result":{}}`:                 "no exit_code",
		`{"result":{"exit_code":256}}`:  "no exit_code",
	} {
		_, err := execute(reply)
		wantError(t, err, abi.PluginFault, words)
	}
	if exitCode, err := execute(`{"later":1,"result":{"exit_code":7,"later":[]}}`); exitCode != 7 || err != nil {
		t.Errorf("unknown fields: got %d, %v", exitCode, err)
	}
}
