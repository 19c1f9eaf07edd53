package wasm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
	asm "github.com/hermbox/hermbox/internal/testing/wasmtest"
)

const drop = 0x1a

var (
	harmless = asm.Module{Execute: asm.Reply("done")}
	small    = Limits{Memory: 2 << 20, Silence: time.Minute}
)

func sourceOf(m asm.Module) Source {
	return Source{Digest: "digest", Read: func() ([]byte, error) { return m.Bytes(), nil }}
}

func newCache(t *testing.T) string { return filepath.Join(t.TempDir(), "compiled") }

// run loads a module and calls its execute.
func run(t *testing.T, m asm.Module, capabilities abi.Capabilities, limits Limits, log func(string)) (string, error) {
	module, err := Load(t.Context(), sourceOf(m), capabilities, newCache(t), limits)
	if err != nil {
		return "", err
	}
	defer module.Close()
	return execute(t.Context(), module, log)
}

func execute(ctx context.Context, module *Module, log func(string)) (string, error) {
	call := hostfuncs.NewCall(ctx, hostfuncs.Scope{}, log)
	defer call.Close()
	output, err := module.Call(ctx, abi.ExportExecute, []byte("{}"), call)
	return string(output), err
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one with %q", err, words)
	}
}

func TestImportsAreHeldAgainstCapabilities(t *testing.T) {
	importing := func(i asm.Import) asm.Module { return asm.Module{Imports: []asm.Import{i}, Execute: harmless.Execute} }
	confinedRun := asm.Import{Module: abi.HostModule, Name: abi.FuncConfinedRun, Type: asm.TypeBlock}
	for words, i := range map[string]asm.Import{
		"without the confined capability":     confinedRun,
		`"extism:host/env.http_other", which`: {Module: kernelModule, Name: "http_other"},
		`"extism:host/user.getenv", which`:    {Module: abi.HostModule, Name: "getenv"},
		`preview1.sock_open", which`:          {Module: wasiModule, Name: "sock_open"},
		`"env.\x1b[2J", which`:                {Module: "env", Name: "\x1b[2J"},
		"not a function":                      {Module: kernelModule, Name: "memory", Description: []byte{2, 0, 1}},
	} {
		_, err := run(t, importing(i), abi.Capabilities{}, small, nil)
		wantError(t, err, words)
	}
	if output, err := run(t, importing(confinedRun), abi.Capabilities{Confined: &abi.Confined{}}, small, nil); output != "done" {
		t.Errorf("with the capability: %q, %v", output, err)
	}
}

func TestStatusOtherThanZeroIsAnError(t *testing.T) {
	_, err := run(t, asm.Module{Execute: slices.Concat(harmless.Execute, []byte{drop}, asm.I32(3))}, abi.Capabilities{}, small, nil)
	wantError(t, err, "status 3")
}

// doubling makes 2^depth calls without a loop.
func doubling(depth int) asm.Module {
	const self = asm.FirstImport + 2
	const localGet, ifThen, subtract = 0x20, 0x04, 0x6b
	recurse := slices.Concat([]byte{localGet, 0}, asm.I32(1), []byte{subtract}, asm.Call(self))
	return asm.Module{
		Execute:   slices.Concat(asm.I32(depth), asm.Call(self), harmless.Execute),
		Functions: []asm.Function{{Type: asm.TypeCount, Code: slices.Concat([]byte{localGet, 0, ifThen, emptyType}, recurse, recurse, []byte{opEnd})}},
	}
}

func TestEndlessComputationIsStopped(t *testing.T) {
	const branch = 0x0c
	spin := []byte{opLoop, emptyType, branch, 0, opEnd}
	for name, m := range map[string]asm.Module{
		"loop":          {Execute: append(spin, asm.I32(0)...)},
		"recursion":     doubling(100),
		"start section": {Execute: harmless.Execute, Start: true, Functions: []asm.Function{{Type: asm.TypeStart, Code: spin}}},
	} {
		t.Run(name, func(t *testing.T) {
			// A collection waits for every goroutine, so it hangs if the guest never yields.
			time.AfterFunc(20*time.Millisecond, runtime.GC)
			_, err := run(t, m, abi.Capabilities{}, Limits{Memory: small.Memory, Silence: 100 * time.Millisecond}, nil)
			wantError(t, err, "without calling the host")
		})
	}
	if output, err := run(t, doubling(10), abi.Capabilities{}, small, nil); output != "done" {
		t.Errorf("recursion that ends: %q, %v", output, err)
	}
}

func TestTablesCannotOutgrowTheHost(t *testing.T) {
	const funcRef, refNull = 0x70, 0xd0
	growBy := func(n int) asm.Module {
		// The status is the table's old size, which is 0, or -1 for a refusal.
		grow := slices.Concat(harmless.Execute, []byte{drop, refNull, funcRef}, asm.I32(n), []byte{0xfc, 15, 0})
		return asm.Module{Table: []byte{funcRef, 0, 0}, Execute: grow}
	}
	_, err := run(t, growBy(1000), abi.Capabilities{}, small, nil)
	wantError(t, err, "status 4294967295")
	if _, err := run(t, growBy(0), abi.Capabilities{}, small, nil); err != nil {
		t.Errorf("without growing: %v", err)
	}
	_, err = run(t, asm.Module{Table: []byte{funcRef, 0, 0x80, 0x80, 0x80, 0x20}, Execute: harmless.Execute}, abi.Capabilities{}, small, nil)
	wantError(t, err, "tables hold more than")
}

func TestHostCallsAreBounded(t *testing.T) {
	log := []asm.Import{{Module: abi.HostModule, Name: abi.FuncLog, Type: asm.TypeBlock}}
	logBlock := func(size int) []byte { return slices.Concat(asm.Block(size), asm.Call(asm.FirstImport), []byte{drop}) }

	_, err := run(t, asm.Module{Imports: log, Execute: append(logBlock(hostfuncs.MaxBlock+1), harmless.Execute...)}, abi.Capabilities{}, small, nil)
	wantError(t, err, "larger than")
	if output, err := run(t, asm.Module{Imports: log, Execute: append(logBlock(hostfuncs.MaxBlock), harmless.Execute...)}, abi.Capabilities{}, small, nil); output != "done" {
		t.Errorf("at the limit: %q, %v", output, err)
	}

	const branch = 0x0c
	neverFreeing := slices.Concat([]byte{opLoop, emptyType}, logBlock(4096), []byte{branch, 0, opEnd}, asm.I32(0))
	_, err = run(t, asm.Module{Imports: log, Execute: neverFreeing}, abi.Capabilities{}, small, nil)
	wantError(t, err, "ran out of its 2 MiB")
}

func TestHostPanicTextStaysInTheHost(t *testing.T) {
	const localGet = 0x20
	// Reply leaves the block that it filled in local 0.
	code := slices.Concat(asm.Reply(`{"message":"hi"}`), []byte{localGet, 0}, asm.Call(asm.FirstImport), []byte{drop})
	m := asm.Module{Imports: []asm.Import{{Module: abi.HostModule, Name: abi.FuncLog, Type: asm.TypeBlock}}, Execute: code}
	_, err := run(t, m, abi.Capabilities{}, small, func(string) { panic("canary") })
	if wantError(t, err, "the host function log failed"); err != nil && strings.Contains(err.Error(), "canary") {
		t.Errorf("the error holds the panic's text: %v", err)
	}
}

func TestCacheIsUsedAndHeals(t *testing.T) {
	cache, reads := newCache(t), 0
	load := func() {
		t.Helper()
		source := Source{Digest: "digest", Read: func() ([]byte, error) { reads++; return harmless.Bytes(), nil }}
		module, err := Load(t.Context(), source, abi.Capabilities{}, cache, small)
		if err != nil {
			t.Fatal(err)
		}
		defer module.Close()
		if output, err := execute(t.Context(), module, nil); output != "done" {
			t.Fatalf("got %q, %v", output, err)
		}
	}
	if load(); reads != 1 {
		t.Fatalf("a cold load read the module %d times", reads)
	}
	if load(); reads != 1 {
		t.Fatal("a warm load read the module again")
	}

	compiled, _ := filepath.Glob(cache + "/digest/*/*")
	for _, file := range append(compiled, cacheEntry(cache+"/digest").instrumentedFile()) {
		for name, damage := range map[string]func([]byte) []byte{
			"cut":     func(b []byte) []byte { return b[:len(b)/2] },
			"emptied": func([]byte) []byte { return nil },
			"changed": func(b []byte) []byte { b[len(b)*2/3] ^= 1; return b },
		} {
			content, err := os.ReadFile(file)
			if err := errors.Join(err, os.WriteFile(file, damage(content), 0o600)); err != nil {
				t.Fatal(err)
			}
			before := reads
			load()
			if load(); reads != before+1 {
				t.Errorf("%s %s: the module was read %d more times, want 1", filepath.Base(file), name, reads-before)
			}
		}
	}
}

func TestUnusedCodeIsEvicted(t *testing.T) {
	cache := newCache(t)
	old := time.Now().Add(-cacheLifetime - time.Hour)
	if err := errors.Join(os.MkdirAll(cache+"/old", 0o700), os.Chtimes(cache+"/old", old, old), os.Mkdir(cache+"/recent", 0o700)); err != nil {
		t.Fatal(err)
	}
	module, err := Load(t.Context(), sourceOf(harmless), abi.Capabilities{}, cache, small)
	if err != nil {
		t.Fatal(err)
	}
	module.Close()
	if left, _ := filepath.Glob(cache + "/*"); !slices.Equal(left, []string{cache + "/digest", cache + "/lock", cache + "/recent"}) {
		t.Errorf("the cache holds %q", left)
	}
}

func TestOpeningAndClosingLeaksNothing(t *testing.T) {
	cache := newCache(t)
	heapAfter := func(cycles int) uint64 {
		for range cycles {
			module, err := Load(t.Context(), sourceOf(harmless), abi.Capabilities{}, cache, small)
			if err == nil {
				_, err = execute(t.Context(), module, nil)
				module.Close()
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first runs finalizers
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	if early, late := heapAfter(10), heapAfter(300); late > early+4<<20 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
}
