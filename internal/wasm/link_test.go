package wasm

import (
	"slices"
	"testing"

	"github.com/hermbox/hermbox/abi"
	asm "github.com/hermbox/hermbox/internal/testing/wasmtest"
)

func TestLinksAreReadWithoutCompiling(t *testing.T) {
	const notAnInstruction = 0xff
	module := asm.Module{
		Imports: []asm.Import{{Module: abi.HostModule, Name: abi.FuncHTTPRequest, Type: asm.TypeBlock}},
		Execute: []byte{notAnInstruction},
	}.Bytes()
	if imports, err := Imports(module); err != nil || !slices.Equal(imports[asm.FirstImport:], []string{"extism:host/user.http_request"}) {
		t.Errorf("got %q, %v", imports, err)
	}
	wantError(t, CheckLinks(module, abi.Capabilities{WebSocket: []abi.Origin{{}}}), "without the http capability")
	if err := CheckLinks(module, abi.Capabilities{HTTP: []abi.Origin{{}}}); err != nil {
		t.Error(err)
	}
	_, err := Imports(module[:len(module)-1])
	wantError(t, err, "cut short")
}
