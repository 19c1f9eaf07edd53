// Package wasmtest assembles tiny plugins, for behaviour that no compiler would emit.
package wasmtest

import (
	"encoding/binary"
	"slices"
)

// The types of function that a [Module] has.
const (
	TypeExport  = iota // () → i32
	TypeBlock          // (i64) → i64
	TypeStore          // (i64, i32) → ()
	TypeOutput         // (i64, i64) → ()
	TypeCount          // (i32) → ()
	TypeStart          // () → ()
	TypeRequest        // (i64, i64) → i64
)

// The functions that every Module imports first, by index.
const (
	alloc = iota
	storeByte
	outputSet
	// FirstImport is the index of Module.Imports[0]. After the imports come execute,
	// cleanup, and then Module.Functions.
	FirstImport
)

// An Import is a function, unless Description gives its binary form.
type Import struct {
	Module, Name string
	Type         byte
	Description  []byte
}

// A Function is a type and a body, without the final end.
type Function struct {
	Type byte
	Code []byte
}

// A Module exports execute and cleanup. Each function has one i64 local.
type Module struct {
	Imports   []Import
	Execute   []byte
	Functions []Function
	// Table is the binary form of a table, if any.
	Table []byte
	// Start runs the last function at instantiation.
	Start bool
}

// Bytes assembles the module.
func (m Module) Bytes() []byte {
	const i32, i64, function, end = 0x7f, 0x7e, 0x60, 0x0b
	var imports, types, bodies [][]byte
	imported := 0
	for _, i := range append([]Import{
		{Module: "extism:host/env", Name: "alloc", Type: TypeBlock},
		{Module: "extism:host/env", Name: "store_u8", Type: TypeStore},
		{Module: "extism:host/env", Name: "output_set", Type: TypeOutput},
	}, m.Imports...) {
		if i.Description == nil {
			i.Description = []byte{0, i.Type}
			imported++
		}
		imports = append(imports, slices.Concat(sized([]byte(i.Module)), sized([]byte(i.Name)), i.Description))
	}
	exports := []Function{{TypeExport, m.Execute}, {TypeExport, Reply(`{"result":{}}`)}}
	for _, f := range append(exports, m.Functions...) {
		types = append(types, []byte{f.Type})
		bodies = append(bodies, sized(slices.Concat([]byte{1, 1, i64}, f.Code, []byte{end})))
	}

	module := slices.Concat([]byte("\x00asm\x01\x00\x00\x00"),
		section(1, []byte{function, 0, 1, i32}, []byte{function, 1, i64, 1, i64}, []byte{function, 2, i64, i32, 0},
			[]byte{function, 2, i64, i64, 0}, []byte{function, 1, i32, 0}, []byte{function, 0, 0},
			[]byte{function, 2, i64, i64, 1, i64}),
		section(2, imports...), section(3, types...))
	if m.Table != nil {
		module = append(module, section(4, m.Table)...)
	}
	module = append(module, section(7,
		append(sized([]byte("execute")), 0, byte(imported)),
		append(sized([]byte("cleanup")), 0, byte(imported+1)))...)
	if m.Start {
		module = append(module, 8, 1, byte(imported+len(bodies)-1))
	}
	return append(module, section(10, bodies...)...)
}

// Reply returns the body of an export that outputs text and returns 0.
func Reply(text string) []byte {
	return slices.Concat(Text(text), I64(len(text)), Call(outputSet), I32(0))
}

// Text returns code that stores text in a new block and leaves its offset.
func Text(text string) []byte {
	const localSet, localGet, i64Add = 0x21, 0x20, 0x7c
	code := slices.Concat(Block(len(text)), []byte{localSet, 0})
	for i := range len(text) {
		code = slices.Concat(code, []byte{localGet, 0}, I64(i), []byte{i64Add}, I32(int(text[i])), Call(storeByte))
	}
	return append(code, localGet, 0)
}

// Block returns code that allocates a block and leaves its offset.
func Block(size int) []byte { return append(I64(size), Call(alloc)...) }

// Call returns a call of the function with the given index.
func Call(index int) []byte { return []byte{0x10, byte(index)} }

// I32 returns a constant that is not negative.
func I32(n int) []byte { return constant(0x41, n) }

// I64 returns a constant that is not negative.
func I64(n int) []byte { return constant(0x42, n) }

func constant(opcode byte, n int) []byte {
	code := binary.AppendUvarint([]byte{opcode}, uint64(n))
	if last := len(code) - 1; code[last]&0x40 != 0 { // it would read as a sign
		code[last] |= 0x80
		code = append(code, 0)
	}
	return code
}

func sized(b []byte) []byte { return append(binary.AppendUvarint(nil, uint64(len(b))), b...) }

func section(id byte, items ...[]byte) []byte {
	return append([]byte{id}, sized(append([]byte{byte(len(items))}, slices.Concat(items...)...))...)
}
