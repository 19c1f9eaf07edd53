package wasm

import (
	"slices"
	"testing"

	"github.com/hermbox/hermbox/abi"
	asm "github.com/hermbox/hermbox/internal/testing/wasmtest"
)

func TestAKitsWayToTheNetworkLoadsAndTraps(t *testing.T) {
	request := []asm.Import{
		{Module: kernelModule, Name: "http_request", Type: asm.TypeRequest},
		{Module: kernelModule, Name: "http_status_code", Type: asm.TypeExport},
	}
	unused := asm.Module{Imports: request, Execute: harmless.Execute}
	if err := CheckLinks(unused.Bytes(), abi.Capabilities{}); err != nil {
		t.Error(err)
	}
	if output, err := run(t, unused, abi.Capabilities{}, small, nil); output != "done" {
		t.Errorf("unused: %q, %v", output, err)
	}
	const i64Const = 0x42
	for name, call := range map[string][]byte{
		"http_request":     slices.Concat([]byte{i64Const, 0, i64Const, 0}, asm.Call(asm.FirstImport)),
		"http_status_code": asm.Call(asm.FirstImport + 1),
	} {
		used := asm.Module{Imports: request, Execute: slices.Concat(call, []byte{drop}, harmless.Execute)}
		_, err := run(t, used, abi.Capabilities{}, small, nil)
		wantError(t, err, "it called extism:host/env."+name)
	}
	// The cache holds rewritten modules. One that was not rewritten must not reach the real function.
	_, err := compile(t.Context(), unused.Bytes(), abi.Capabilities{}, cacheEntry(t.TempDir()), small)
	wantError(t, err, "which no plugin may use")
}
