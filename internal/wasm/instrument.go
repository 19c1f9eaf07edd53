package wasm

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// Codes of the binary format.
const (
	opLoop, opEnd          = 0x03, 0x0b
	opCall, opCallIndirect = 0x10, 0x11
	emptyType              = 0x40
	hasMaximum             = 0x01
)

const (
	maxTableSize = 1 << 20
	maxLocals    = 50_000
)

// instrument rewrites a module so that wazero's limits hold for it, and so that it cannot reach the
// network by itself. It also drops custom sections, which wazero would parse for nothing.
func instrument(module []byte) ([]byte, error) {
	instrumented := append(make([]byte, 0, len(module)+len(module)/16), header...)
	err := sections(module, func(s section) (err error) {
		switch s.id {
		case customSection:
			return nil
		case importSection:
			s.payload, err = redirectImports(s.payload)
		case tableSection:
			s.payload, err = fixTables(s.payload)
		case codeSection:
			s.payload, err = addEntryChecks(s.payload)
		}
		instrumented = s.appendTo(instrumented)
		return err
	})
	return instrumented, err
}

// fixTables stops tables from growing. They live on the host's heap, outside the
// memory limit.
func fixTables(payload []byte) ([]byte, error) {
	c := cursor{rest: payload}
	var tables []byte
	var count, total uint64
	for range c.items {
		element, limits, size := c.byte(), c.byte(), c.number()
		if limits&hasMaximum != 0 {
			c.number()
		}
		count, total = count+1, total+min(size, maxTableSize)+1
		if total > maxTableSize {
			return nil, fmt.Errorf("its tables hold more than %d entries", maxTableSize)
		}
		tables = binary.AppendUvarint(binary.AppendUvarint(append(tables, element, hasMaximum), size), size)
	}
	return append(binary.AppendUvarint(nil, count), tables...), c.err
}

// addEntryChecks starts every function that may call another with an empty loop.
//
// wazero looks for cancellation only at loops. Recursion alone can run for years
// without meeting one, and compiled code cannot be preempted, so it would stall the
// host's garbage collector too.
func addEntryChecks(payload []byte) ([]byte, error) {
	c := cursor{rest: payload}
	code := binary.AppendUvarint(nil, (&cursor{rest: payload}).number())
	for range c.items {
		body := c.sized()
		instructions, err := skipLocals(body)
		if err != nil {
			return nil, err
		}
		// An operand may look like a call, which costs only a needless check.
		if bytes.IndexByte(instructions, opCall) >= 0 || bytes.IndexByte(instructions, opCallIndirect) >= 0 {
			locals := body[:len(body)-len(instructions)]
			body = bytes.Join([][]byte{locals, {opLoop, emptyType, opEnd}, instructions}, nil)
		}
		code = appendSized(code, body)
	}
	return code, c.err
}

// skipLocals returns a function's instructions. A few bytes can declare billions of
// locals, for which the compiler would allocate, so it bounds them as browsers do.
func skipLocals(body []byte) ([]byte, error) {
	c := cursor{rest: body}
	var locals uint64
	for range c.items {
		locals += min(c.number(), maxLocals+1)
		c.byte() // their type
		if locals > maxLocals {
			return nil, fmt.Errorf("a function has more than %d locals", maxLocals)
		}
	}
	return c.rest, c.err
}
