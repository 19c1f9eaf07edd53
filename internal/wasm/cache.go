package wasm

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

// cacheLifetime is how long compiled code is kept after its last use. wazero itself
// never evicts any.
const cacheLifetime = 30 * 24 * time.Hour

// A cacheEntry is the directory that holds one module, instrumented and compiled. It is
// native code that the host will run, so no sandbox may be able to write to it.
type cacheEntry string

// instrumentedFile's name changes whenever instrument does.
func (e cacheEntry) instrumentedFile() string { return filepath.Join(string(e), "tamed-1") }

// instrumented returns the stored module, or nil if it is absent or damaged.
func (e cacheEntry) instrumented() []byte {
	data, err := os.ReadFile(e.instrumentedFile())
	if err != nil || len(data) < crc32.Size {
		return nil
	}
	sum, module := data[:crc32.Size], data[crc32.Size:]
	if binary.BigEndian.Uint32(sum) != crc32.ChecksumIEEE(module) {
		return nil
	}
	now := time.Now()
	_ = os.Chtimes(string(e), now, now) // at worst it is evicted early
	return module
}

func (e cacheEntry) store(instrumented []byte) error {
	checksum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(instrumented))
	return statefile.Write(e.instrumentedFile(), append(checksum, instrumented...))
}

func (e cacheEntry) remove() { os.RemoveAll(string(e)) }

// evictUnused removes the entries beside e that have outlived cacheLifetime.
func (e cacheEntry) evictUnused() {
	root := filepath.Dir(string(e))
	entries, _ := os.ReadDir(root) // a cache that cannot be listed has nothing to evict
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() && time.Since(info.ModTime()) > cacheLifetime {
			cacheEntry(filepath.Join(root, entry.Name())).remove()
		}
	}
}
