package egress

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"math/rand/v2"
)

// minBlock is the length from which a part of a credential is too long to guess.
const minBlock = 12

// A filter finds the few places in a large download that are worth a search. It takes blocks of the data
// so close together that every occurrence holds a whole one, and looks each up by a keyed hash. A guess
// takes longer only if a whole block of it is right: half of the credential, or all of a short one.
type filter struct {
	block, step int
	keys        [2]uint64
	hashes      map[uint64]bool
	// likely has a bit for each of hashes, and is much quicker to ask.
	likely [1 << 10]uint64
}

func newFilter(all []form) *filter {
	shortest := len(all[0].secret)
	for _, f := range all {
		shortest = min(shortest, len(f.secret))
	}
	block := max(shortest/2, min(shortest, minBlock))
	f := &filter{
		block: block, step: shortest - block + 1,
		keys: [2]uint64{rand.Uint64(), rand.Uint64()}, hashes: map[uint64]bool{},
	}
	for _, form := range all {
		// The first whole block of an occurrence starts within one step of its start.
		for start := range f.step {
			hash := hashOf(form.secret[start:start+block], f.keys)
			f.hashes[hash] = true
			f.likely[hash>>54] |= 1 << (hash % 64)
		}
	}
	return f
}

// hashOf covers the first and the last eight bytes.
func hashOf(block []byte, keys [2]uint64) uint64 {
	first, last := binary.LittleEndian.Uint64(block), binary.LittleEndian.Uint64(block[len(block)-8:])
	high, low := bits.Mul64(first^keys[0], last^keys[1])
	return high ^ low
}

// suspects yields the start and end of each part of data that may hold a text of up to that length.
func (f *filter) suspects(data []byte, longest int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		if f == nil {
			yield(0, len(data))
			return
		}
		for at := f.next(data, 0); at >= 0; at = f.next(data, at+f.step) {
			if !yield(max(0, at-f.step), min(len(data), at+longest)) {
				return
			}
		}
	}
}

// next returns the start of the next block that may be part of a credential, or -1.
func (f *filter) next(data []byte, at int) int {
	for block, step, keys := f.block, f.step, f.keys; at+block <= len(data); at += step {
		if hash := hashOf(data[at:at+block], keys); f.likely[hash>>54]&(1<<(hash%64)) != 0 && f.hashes[hash] {
			return at
		}
	}
	return -1
}
