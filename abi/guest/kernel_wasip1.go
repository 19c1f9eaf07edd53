package guest

import "encoding/binary"

// Messages cross the boundary in the memory of Extism's kernel, which a plugin
// reaches only through these calls.

//go:wasmimport extism:host/env alloc
func kernelAlloc(size uint64) uint64

//go:wasmimport extism:host/env free
func kernelFree(offset uint64)

//go:wasmimport extism:host/env length
func kernelLength(offset uint64) uint64

//go:wasmimport extism:host/env load_u8
func kernelLoadByte(offset uint64) uint32

//go:wasmimport extism:host/env load_u64
func kernelLoadWord(offset uint64) uint64

//go:wasmimport extism:host/env store_u8
func kernelStoreByte(offset uint64, value uint32)

//go:wasmimport extism:host/env store_u64
func kernelStoreWord(offset, value uint64)

//go:wasmimport extism:host/env input_offset
func kernelInputOffset() uint64

//go:wasmimport extism:host/env input_length
func kernelInputLength() uint64

//go:wasmimport extism:host/env output_set
func kernelOutputSet(offset, length uint64)

const word = 8

// exchange calls a host function. Blocks that are not freed last until the export
// returns, which a long stream could not afford.
func exchange(function hostFunction, block []byte) []byte {
	request := store(block)
	reply := function(request)
	defer kernelFree(request)
	defer kernelFree(reply)
	return load(reply, kernelLength(reply))
}

func load(offset, length uint64) []byte {
	data := make([]byte, 0, length)
	for ; length >= word; offset, length = offset+word, length-word {
		data = binary.LittleEndian.AppendUint64(data, kernelLoadWord(offset))
	}
	for i := range length {
		data = append(data, byte(kernelLoadByte(offset+i)))
	}
	return data
}

func store(data []byte) uint64 {
	start := kernelAlloc(uint64(len(data)))
	if start == 0 {
		panic("out of memory for a message")
	}
	offset := start
	for ; len(data) >= word; offset, data = offset+word, data[word:] {
		kernelStoreWord(offset, binary.LittleEndian.Uint64(data))
	}
	for i, b := range data {
		kernelStoreByte(offset+uint64(i), uint32(b))
	}
	return start
}
