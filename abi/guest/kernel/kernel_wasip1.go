package kernel

// Input returns the input of the export that is running.
func Input() []byte { return load(inputOffset(), inputLength()) }

// Output sets the output of the export that is running.
func Output(data []byte) { outputSet(store(data), uint64(len(data))) }

// Call gives a block to an imported host function, and returns its answer.
func Call(function func(offset uint64) uint64, block []byte) []byte {
	request := store(block)
	reply := function(request)
	// A block lasts until the export returns, which a long stream could not afford.
	defer free(request)
	defer free(reply)
	return load(reply, length(reply))
}

// A byte costs the host far more than a word, so load and store finish with a word
// that overlaps the one before it.
const word = 8

func load(offset, size uint64) []byte {
	data := make([]byte, size)
	if size < word {
		for i := range size {
			data[i] = byte(loadByte(offset + i))
		}
		return data
	}
	for next := uint64(0); next < size; next += word {
		at := min(next, size-word)
		w, b := loadWord(offset+at), data[at:at+word]
		b[0], b[1], b[2], b[3] = byte(w), byte(w>>8), byte(w>>16), byte(w>>24)
		b[4], b[5], b[6], b[7] = byte(w>>32), byte(w>>40), byte(w>>48), byte(w>>56)
	}
	return data
}

func store(data []byte) uint64 {
	size := uint64(len(data))
	offset := alloc(size)
	if offset == 0 && size > 0 {
		panic("out of memory for a message")
	}
	if size < word {
		for i := range size {
			storeByte(offset+i, uint32(data[i]))
		}
		return offset
	}
	for next := uint64(0); next < size; next += word {
		at := min(next, size-word)
		b := data[at : at+word]
		storeWord(offset+at, uint64(b[0])|uint64(b[1])<<8|uint64(b[2])<<16|uint64(b[3])<<24|
			uint64(b[4])<<32|uint64(b[5])<<40|uint64(b[6])<<48|uint64(b[7])<<56)
	}
	return offset
}

//go:wasmimport extism:host/env alloc
func alloc(size uint64) uint64

//go:wasmimport extism:host/env free
func free(offset uint64)

//go:wasmimport extism:host/env length
func length(offset uint64) uint64

//go:wasmimport extism:host/env load_u8
func loadByte(offset uint64) uint32

//go:wasmimport extism:host/env load_u64
func loadWord(offset uint64) uint64

//go:wasmimport extism:host/env store_u8
func storeByte(offset uint64, value uint32)

//go:wasmimport extism:host/env store_u64
func storeWord(offset, value uint64)

//go:wasmimport extism:host/env input_offset
func inputOffset() uint64

//go:wasmimport extism:host/env input_length
func inputLength() uint64

//go:wasmimport extism:host/env output_set
func outputSet(offset, length uint64)
