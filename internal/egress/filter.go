package egress

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"math/rand/v2"
)

// minFiltered is the length from which half of a credential is still too long to guess.
const minFiltered = 20

// A filter finds the few places in a large download that are worth a search. It cuts data into blocks of
// half a credential, so that every occurrence holds a whole block, and looks each up by a keyed hash. A
// guess takes longer only if a whole block of it is right.
type filter struct {
	block  int
	keys   [2]uint64
	hashes map[uint64]bool
	// likely has a bit for each of hashes, and is much quicker to ask.
	likely [1 << 10]uint64
}

// newFilter returns nil for a credential that is too short.
func newFilter(all []form) *filter {
	shortest := len(all[0].secret)
	for _, f := range all {
		shortest = min(shortest, len(f.secret))
	}
	if shortest < minFiltered {
		return nil
	}
	f := &filter{block: (shortest + 1) / 2, keys: [2]uint64{rand.Uint64(), rand.Uint64()}, hashes: map[uint64]bool{}}
	for _, form := range all {
		// The first whole block of an occurrence starts within one block of its start.
		for start := range f.block {
			hash := f.hash(form.secret[start : start+f.block])
			f.hashes[hash] = true
			f.likely[hash>>54] |= 1 << (hash % 64)
		}
	}
	return f
}

// hash covers the first and the last eight bytes.
func (f *filter) hash(block []byte) uint64 {
	first, last := binary.LittleEndian.Uint64(block), binary.LittleEndian.Uint64(block[len(block)-8:])
	high, low := bits.Mul64(first^f.keys[0], last^f.keys[1])
	return high ^ low
}

// suspects yields the start and end of each part of data that may hold a text of up to that length.
func (f *filter) suspects(data []byte, longest int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		if f == nil {
			yield(0, len(data))
			return
		}
		for at := f.next(data, 0); at >= 0; at = f.next(data, at+f.block) {
			if !yield(max(0, at-f.block), min(len(data), at+longest)) {
				return
			}
		}
	}
}

// next returns the start of the next block that may be part of a credential, or -1.
func (f *filter) next(data []byte, at int) int {
	for ; at+f.block <= len(data); at += f.block {
		if hash := f.hash(data[at : at+f.block]); f.likely[hash>>54]&(1<<(hash%64)) != 0 && f.hashes[hash] {
			return at
		}
	}
	return -1
}
