package wasm

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	extism "github.com/extism/go-sdk"
)

// trapModule is where [redirectImports] sends the imports in trapped.
const trapModule = "hermbox:trap"

const i32, i64 = extism.ValueTypeI32, extism.ValueTypeI64

// A signature has one result.
type signature struct {
	parameters []extism.ValueType
	result     extism.ValueType
}

// trapped are the ways to the network that some languages' kits import whether or not a plugin
// uses them. Each is linked to a function that ends the call.
var trapped = map[imported]signature{
	{kernelModule, "http_request"}:     {[]extism.ValueType{i64, i64}, i64},
	{kernelModule, "http_status_code"}: {nil, i32},
	{kernelModule, "http_headers"}:     {nil, i64},
	{wasiModule, "sock_accept"}:        {[]extism.ValueType{i32, i32, i32}, i32},
	{wasiModule, "sock_recv"}:          {[]extism.ValueType{i32, i32, i32, i32, i32, i32}, i32},
	{wasiModule, "sock_send"}:          {[]extism.ValueType{i32, i32, i32, i32, i32}, i32},
	{wasiModule, "sock_shutdown"}:      {[]extism.ValueType{i32, i32}, i32},
}

// Traps reports whether an entry of [Imports] is linked to a function that ends the plugin's call.
func Traps(name string) bool {
	for entry := range trapped {
		if entry.String() == name {
			return true
		}
	}
	return false
}

// redirectImports rewrites an import section, so that the real functions are never linked.
func redirectImports(payload []byte) ([]byte, error) {
	c := cursor{rest: payload}
	imports := binary.AppendUvarint(nil, (&cursor{rest: payload}).number())
	for range c.items {
		entry, kind, signature := imported{string(c.sized()), string(c.sized())}, c.byte(), c.number()
		if c.err == nil && kind != functionKind {
			return nil, errNotAFunction(entry)
		}
		if _, ok := trapped[entry]; ok {
			entry.from = trapModule
		}
		imports = appendSized(appendSized(imports, []byte(entry.from)), []byte(entry.name))
		imports = binary.AppendUvarint(append(imports, kind), signature)
	}
	return imports, c.err
}

// linkTraps returns the functions that a module imports from trapModule.
func linkTraps(imports []imported) (linked []extism.HostFunction) {
	for entry, s := range trapped {
		if !slices.Contains(imports, imported{trapModule, entry.name}) {
			continue
		}
		trap := extism.NewHostFunctionWithStack(entry.name, func(context.Context, *extism.CurrentPlugin, []uint64) {
			panic(fmt.Errorf("it called %s, which no plugin may use; hermbox has HTTP functions of its own", entry))
		}, s.parameters, []extism.ValueType{s.result})
		trap.SetNamespace(trapModule)
		linked = append(linked, trap)
	}
	return linked
}
