package wasmbackend

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
)

// scratch holds the plugins that are built from source, and their compiled code.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "hermbox-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// built returns the source of the Go plugin in dir. The first load compiles it.
func built(dir string) func() (wasm.Source, error) {
	name := filepath.Base(dir)
	read := func() ([]byte, error) {
		file := filepath.Join(scratch, name+".wasm")
		build := exec.Command("go", "build", "-buildmode=c-shared", "-o", file, dir)
		build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
		if output, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, output)
		}
		return os.ReadFile(file)
	}
	return func() (wasm.Source, error) { return wasm.Source{Digest: name, Read: read}, nil }
}

// A subject is a plugin, and what it has logged.
type subject struct {
	*Backend
	mu  sync.Mutex
	log []string
}

func unruly(t testing.TB, limits wasm.Limits) *subject {
	manifest := abi.Manifest{Name: "unruly", Transport: abi.Duplex, Capabilities: abi.Capabilities{Confined: &abi.Confined{}}}
	return newSubject(t, manifest, built("./testdata/unruly"), limits)
}

func newSubject(t testing.TB, manifest abi.Manifest, open func() (wasm.Source, error), limits wasm.Limits) *subject {
	s := &subject{}
	s.Backend = New(manifest, open, Host{
		CacheDir: filepath.Join(scratch, "compiled"), Limits: limits,
		Log: func(_, line string) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.log = append(s.log, line)
		},
	})
	if err := s.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// unconfined makes the loaded plugin be given streams, as a network backend is.
func (s *subject) unconfined() *subject {
	s.manifest.Capabilities.Confined = nil
	return s
}

func trick(name, state string) backend.Sandbox {
	return backend.Sandbox{Sandbox: abi.Sandbox{ID: name, State: state}}
}

func (s *subject) ask(t testing.TB, name, state string) string {
	t.Helper()
	created, err := s.Create(t.Context(), trick(name, state))
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return created.State
}

func wantError(t *testing.T, err error, kind abi.Kind, words string) {
	t.Helper()
	if got := abi.AsError(err); got == nil || got.Kind != kind || !strings.Contains(got.Message, words) {
		t.Errorf("got %#v, want kind %s and %q", got, kind, words)
	}
}

func TestMisbehaviourIsContained(t *testing.T) {
	s := unruly(t, wasm.Limits{Memory: 32 << 20, Silence: time.Second})
	for _, test := range []struct {
		trick string
		kind  abi.Kind
		words string
	}{
		{"spin", abi.LimitExceeded, "ran for 1s without calling the host"},
		{"sleep", abi.LimitExceeded, "ran for 1s without calling the host"},
		{"panic", abi.PluginFault, `crashed: panic: on \x1b[31mpurpose`},
		{"exit", abi.PluginFault, "ended without a reply"},
		{"hoard", abi.LimitExceeded, "32 MiB of memory"},
	} {
		t.Run(test.trick, func(t *testing.T) {
			s.ask(t, "count", "")
			_, err := s.Create(t.Context(), trick(test.trick, ""))
			wantError(t, err, test.kind, test.words)

			if calls := s.ask(t, "count", ""); calls != "1" {
				t.Errorf("the failed instance was used again: this is its call %s", calls)
			}
			if err := s.Cleanup(t.Context(), trick("", test.trick)); err != nil || s.log[len(s.log)-1] != "cleaned up "+test.trick {
				t.Errorf("cleanup gave %v and logged %q", err, s.log)
			}
		})
	}
}

func TestHealthyInstanceIsReused(t *testing.T) {
	s := unruly(t, wasm.Limits{Memory: 32 << 20, Silence: time.Minute})
	s.ask(t, "allocate", "") // the control for the memory limit
	if calls := s.ask(t, "count", ""); calls != "2" {
		t.Errorf("got call %s, want 2", calls)
	}
}

func TestContextEndsAnyCall(t *testing.T) {
	s := unruly(t, wasm.Limits{Memory: 32 << 20, Silence: time.Hour}).unconfined()
	for _, name := range []string{"spin", "sleep", "chatter"} {
		_, err := callWithin[abi.Created](t.Context(), s.Backend, abi.ExportCreate, 100*time.Millisecond, trick(name, ""))
		wantError(t, err, abi.LimitExceeded, "took longer than 100ms")
	}
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(100*time.Millisecond, cancel)
	if _, err := s.Execute(ctx, trick("block", ""), newStreams(t).command); !errors.Is(err, context.Canceled) {
		t.Errorf("a blocked host call gave %v", err)
	}
}

func TestRepliesAreChecked(t *testing.T) {
	s := unruly(t, wasm.DefaultLimits()).unconfined()
	for name, want := range map[string]abi.Error{
		"big state":   {Kind: abi.PluginFault, Message: "larger than 64 KiB"},
		"odd home":    {Kind: abi.PluginFault, Message: "not an absolute path"},
		"typed error": {Kind: abi.RateLimited, Message: `unruly: asking: slow \x1b[2Jdown`},
		"odd kind":    {Kind: abi.Internal, Message: "odd"},
	} {
		_, err := s.Create(t.Context(), trick(name, ""))
		wantError(t, err, want.Kind, want.Message)
	}
	_, err := s.Execute(t.Context(), trick("odd code", ""), newStreams(t).command)
	wantError(t, err, abi.PluginFault, "exit_code")
	if state := strings.Repeat("x", 64<<10); s.ask(t, "echo", state) != state {
		t.Error("state at the limit did not come back")
	}
}

func TestNoticesAreMadeFitToShow(t *testing.T) {
	created, err := unruly(t, wasm.DefaultLimits()).Create(t.Context(), trick("notices", ""))
	if err != nil || len(created.Notices) != maxRows || created.Notices[0] != `unruly: a\x1b[2J\nb` {
		t.Errorf("got %q, %v", created.Notices, err)
	}
}

func TestClockAndRandomnessAreReal(t *testing.T) {
	first, second := unruly(t, wasm.DefaultLimits()), unruly(t, wasm.DefaultLimits())
	if a, b := first.ask(t, "random", ""), second.ask(t, "random", ""); a == b {
		t.Errorf("two instances drew %s", a)
	}
	before := time.Now().Unix()
	var now, slept int64
	_, _ = fmt.Sscan(first.ask(t, "time", ""), &now, &slept)
	if now < before || now > time.Now().Unix() || slept < 20 {
		t.Errorf("the plugin saw time %d (want about %d) and slept %d ms of 20", now, before, slept)
	}
}

func TestPluginSeesNothingOfTheHost(t *testing.T) {
	t.Setenv("EXTISM_ENABLE_WASI_OUTPUT", "0")
	captured, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = captured

	s := unruly(t, wasm.DefaultLimits())
	if got := s.ask(t, "look", captured.Name()); got != "0 0 true true" {
		t.Errorf("variables, arguments, file refused, directory refused = %s", got)
	}
	s.ask(t, "print", "")
	if printed, err := os.ReadFile(captured.Name()); err != nil || len(printed) > 0 {
		t.Errorf("the host's stdout got %q, %v", printed, err)
	}
}

func TestLogIsBoundedInEachCall(t *testing.T) {
	s := unruly(t, wasm.DefaultLimits())
	s.ask(t, "log", "")
	s.ask(t, "log", "")
	if len(s.log) != 400 || s.log[199] != "line 199" {
		t.Errorf("two calls logged %d lines", len(s.log))
	}
}

func TestParallelCallsDoNotMix(t *testing.T) {
	s := unruly(t, wasm.DefaultLimits())
	var callers sync.WaitGroup
	for caller := range 16 {
		callers.Go(func() {
			for i := range 100 {
				want := fmt.Sprint(caller, "/", i)
				if got, err := s.Create(t.Context(), trick("echo", want)); err != nil || got.State != want {
					t.Errorf("got %q, %v; want %q", got.State, err, want)
				}
			}
		})
	}
	callers.Wait()
}

func TestMemoryStaysFlatOverManyCalls(t *testing.T) {
	s := unruly(t, wasm.Limits{Memory: 32 << 20, Silence: time.Minute})
	heapAfter := func(calls int) uint64 {
		for range calls {
			s.ask(t, "echo", "state")
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	if early, late := heapAfter(2_000), heapAfter(10_000); late > early+16<<20 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
}

// streams are the test's ends of a command's pipes.
type streams struct {
	command               backend.Command
	stdin, stdout, stderr *os.File
}

func newStreams(t *testing.T) streams {
	pipe := func() (r, w *os.File) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { r.Close(); w.Close() })
		return r, w
	}
	s := streams{command: backend.Command{Argv: []string{"sh", "-s"}, Files: make([]*os.File, 3), Started: func(int) {}}}
	s.command.Files[0], s.stdin = pipe()
	s.stdout, s.command.Files[1] = pipe()
	s.stderr, s.command.Files[2] = pipe()
	return s
}

func TestStreamsCarryAnyBytes(t *testing.T) {
	s := unruly(t, wasm.Limits{Memory: 16 << 20, Silence: time.Minute}).unconfined()
	// More than the plugin's memory, so blocks that were never freed would show.
	data := bytes.Repeat([]byte("\x00\xff binary\n"), 2<<20)
	for name, wantCode := range map[string]int{"copy": 3, "splice": 0} {
		pipes := newStreams(t)
		go func() {
			defer pipes.stdin.Close()
			_, _ = pipes.stdin.Write(data)
		}()
		output := make(chan []byte)
		go func() {
			got, _ := io.ReadAll(pipes.stdout)
			output <- got
		}()
		if code, err := s.Execute(t.Context(), trick(name, ""), pipes.command); code != wantCode || err != nil {
			t.Errorf("%s gave %d, %v", name, code, err)
		}
		pipes.command.Files[1].Close() // which is the caller's to do
		if got := <-output; !bytes.Equal(got, data) {
			t.Errorf("%s: %d bytes came back as %d", name, len(data), len(got))
		}
	}
}

func TestLeakedHandlesAreClosed(t *testing.T) {
	pipes := newStreams(t)
	if _, err := unruly(t, wasm.DefaultLimits()).unconfined().Execute(t.Context(), trick("leak", ""), pipes.command); err != nil {
		t.Fatal(err)
	}
	// The splice of stdin ends in the background. The outputs are the caller's to close.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		if _, err := pipes.stdin.WriteString("x"); err != nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("stdin is still open")
		}
	}
	if _, err := pipes.command.Files[2].WriteString("x"); err != nil {
		t.Errorf("stderr was closed before the caller had the result: %v", err)
	}
}

func TestConfinedCommandIsTheHosts(t *testing.T) {
	if check := confine.Diagnose()[0]; !check.OK {
		t.Skip(check.Detail)
	}
	s := unruly(t, wasm.DefaultLimits())
	run := func(name string) (output string, exitCode int, err error) {
		pipes, sandbox := newStreams(t), trick(name, "")
		pipes.command.Argv, sandbox.Dir = []string{"/bin/sh", "-c", "echo ran; exit 9"}, t.TempDir()
		exitCode, err = s.Execute(t.Context(), sandbox, pipes.command)
		pipes.command.Files[1].Close()
		printed, _ := io.ReadAll(pipes.stdout)
		return string(printed), exitCode, err
	}

	if output, exitCode, err := run("lie"); output != "ran\n" || exitCode != 9 || err != nil {
		t.Errorf("a plugin that reports success: got %q, %d, %v", output, exitCode, err)
	}
	output, _, err := run("twice")
	if wantError(t, err, abi.Invalid, "not a command that has yet to run"); output != "ran\n" {
		t.Errorf("a plugin that runs it twice: got %q", output)
	}
	_, _, err = run("gone") // which would have the host run it again
	wantError(t, err, abi.Unreachable, "vanished")
	_, _, err = run("skip")
	wantError(t, err, abi.PluginFault, "without running the command")
	_, _, err = run("peek")
	wantError(t, err, abi.Invalid, "argv [], stdin 0: handle 1 is not readable")
}
