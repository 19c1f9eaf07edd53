// Package wasm runs plugins, and assumes that they are hostile. Extism and wazero
// appear nowhere else.
//
// A plugin gets a clock, randomness and the host functions of its capabilities. It
// gets no environment, files or sockets, and it cannot outlast its context or
// outgrow its memory.
package wasm

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
	"github.com/hermbox/hermbox/internal/statefile"
)

const (
	pageSize = 64 << 10
	// maxIdle bounds the instances that are kept for later calls.
	maxIdle = 8
	// maxCallsPerInstance bounds the harm of a plugin that leaks a little in each call.
	maxCallsPerInstance = 10_000
)

// Limits bound a plugin. They are the host's: no manifest can change them.
type Limits struct {
	// Memory, in bytes, bounds an instance and, apart from it, its message blocks.
	Memory int
	// Silence is the longest that a plugin may compute or sleep between host calls.
	Silence time.Duration
}

// DefaultLimits returns the limits that plugins run under.
func DefaultLimits() Limits { return Limits{Memory: 128 << 20, Silence: 30 * time.Second} }

// A Source is a module that has yet to be loaded.
type Source struct {
	// Digest identifies the bytes that Read returns, and is fit to be a file name.
	Digest string
	// Read is called only if the module is not in the cache.
	Read func() ([]byte, error)
}

// A Module is a compiled plugin. It is safe for concurrent use: each call has an
// instance to itself.
type Module struct {
	compiled *extism.CompiledPlugin
	cache    wazero.CompilationCache
	exports  []string
	limits   Limits

	mu     sync.Mutex
	idle   []*instance
	calls  int
	closed bool
}

// Load checks and compiles a module. Compiled code is kept under cacheDir; what is
// found damaged there is made again.
func Load(
	ctx context.Context, source Source, capabilities abi.Capabilities, cacheDir string, limits Limits,
) (*Module, error) {
	entry := cacheEntry(filepath.Join(cacheDir, source.Digest))
	cached := func() *Module {
		instrumented := entry.instrumented()
		if instrumented == nil {
			return nil
		}
		module, _ := compile(ctx, instrumented, capabilities, entry, limits) // a real fault shows again below
		return module
	}
	if module := cached(); module != nil {
		return module, nil
	}

	// One process compiles; those that waited for it find the result.
	unlock, err := statefile.Lock(ctx, filepath.Join(cacheDir, "lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if module := cached(); module != nil {
		return module, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entry.remove()
	entry.evictUnused()

	original, err := source.Read()
	if err != nil {
		return nil, err
	}
	instrumented, err := instrument(original)
	if err != nil {
		return nil, err
	}
	module, err := compile(ctx, instrumented, capabilities, entry, limits)
	if err != nil {
		entry.remove()
		return nil, err
	}
	_ = entry.store(instrumented) // without it, the next load compiles again
	return module, nil
}

func compile(
	ctx context.Context, instrumented []byte, capabilities abi.Capabilities, entry cacheEntry, limits Limits,
) (_ *Module, err error) {
	imports, exports, err := readLinks(instrumented)
	if err != nil {
		return nil, err
	}
	if err := checkLinks(imports, exports, capabilities); err != nil {
		return nil, err
	}
	cache, err := wazero.NewCompilationCacheWithDir(string(entry))
	if err != nil {
		return nil, err
	}
	defer func() {
		// wazero trusts the lengths in a cache file, and its compiler has assertions.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the compiler failed: %v", cause)
		}
		if err != nil {
			cache.Close(ctx)
		}
	}()

	// An Extism manifest can fetch URLs and mount directories, so only the host makes
	// one, and it holds nothing but the bytes and their limits.
	compiled, err := extism.NewCompiledPlugin(
		experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)),
		extism.Manifest{
			Wasm:   []extism.Wasm{extism.WasmData{Data: instrumented}},
			Memory: &extism.ManifestMemory{MaxPages: uint32(limits.Memory / pageSize), MaxVarBytes: 1 << 20},
		},
		extism.PluginConfig{
			EnableWasi:    true,
			RuntimeConfig: wazero.NewRuntimeConfig().WithCompilationCache(cache).WithCloseOnContextDone(true),
		},
		append(linkHost(capabilities), linkTraps(imports)...),
	)
	if err != nil {
		return nil, err
	}
	return &Module{compiled: compiled, cache: cache, exports: exports, limits: limits}, nil
}

// Exports reports whether the plugin has the named export.
func (m *Module) Exports(name string) bool { return slices.Contains(m.exports, name) }

// Call runs an export and returns its output. An instance that fails in any way is
// in an unknown state, and is never used again.
func (m *Module) Call(ctx context.Context, export string, input []byte, call *hostfuncs.Call) ([]byte, error) {
	in, err := m.acquire()
	if err != nil {
		return nil, err
	}
	output, err := in.call(ctx, m, export, input, call)
	m.release(in, err == nil && in.calls < maxCallsPerInstance)
	return output, err
}

func (m *Module) acquire() (*instance, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, errors.New("the plugin is closed")
	}
	m.calls++
	if len(m.idle) == 0 {
		return &instance{}, nil
	}
	in := m.idle[len(m.idle)-1]
	m.idle = m.idle[:len(m.idle)-1]
	return in, nil
}

func (m *Module) release(in *instance, reusable bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if reusable && len(m.idle) < maxIdle {
		m.idle = append(m.idle, in)
	} else {
		in.close()
	}
	m.calls--
	m.freeIfUnused()
}

// Close frees the module, once the calls that are under way have ended.
func (m *Module) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.freeIfUnused()
}

func (m *Module) freeIfUnused() {
	if m.closed && m.calls == 0 {
		m.idle = nil
		m.compiled.Close(context.Background())
		m.cache.Close(context.Background())
	}
}
