package wasmbackend

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/testing/acmebox"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	acmeboxDir        = "../../../plugins-wasm/acmebox"
	assemblyScriptDir = "../../../examples/assemblyscript"
)

func fromDir(t *testing.T, dir string, open func() (wasm.Source, error)) *subject {
	text, err := os.ReadFile(filepath.Join(dir, "plugin.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	m, err := manifest.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return newSubject(t, m, open, wasm.DefaultLimits())
}

func (s *subject) script(ctx context.Context, t *testing.T, sandbox backend.Sandbox, script string) (output string, exitCode int, _ error) {
	pipes := newStreams(t)
	pipes.command.Argv, pipes.command.Script = nil, script
	printed := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(pipes.stdout)
		printed <- all
	}()
	exitCode, err := s.Execute(ctx, sandbox, pipes.command)
	pipes.command.Files[1].Close()
	return string(<-printed), exitCode, err
}

func TestAcmeBoxInGo(t *testing.T) { testAcmeBox(t, fromDir(t, acmeboxDir, built(acmeboxDir))) }

func TestAcmeBoxInAssemblyScript(t *testing.T) {
	if _, err := os.Stat(filepath.Join(assemblyScriptDir, "node_modules")); err != nil {
		t.Skip("run `npm install` in examples/assemblyscript")
	}
	file := filepath.Join(t.TempDir(), "plugin.wasm")
	build := exec.Command("node", "node_modules/assemblyscript/bin/asc.js", "--outFile", file)
	build.Dir = assemblyScriptDir
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testAcmeBox(t, fromDir(t, assemblyScriptDir, func() (wasm.Source, error) {
		return wasm.Source{Digest: "assemblyscript", Read: func() ([]byte, error) { return os.ReadFile(file) }}, nil
	}))
}

func testAcmeBox(t *testing.T, s *subject) {
	server, err := acmebox.Start("127.0.0.1:0", canary, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	var memories memoryScan
	ctx, sandbox := memories.Watch(t.Context()), sandboxAt(server.URL, "box-1")

	created, err := s.Create(ctx, sandbox)
	if err != nil {
		t.Fatal(err)
	}
	sandbox.State = created.State
	wantError(t, s.Upload(ctx, sandbox, "/file", []byte("data")), abi.Unsupported, "")
	// Both the request and the response take more than one block.
	script := "# " + strings.Repeat("x", abi.MaxData) + "\nprintf '%s é😀<\\f\\033\"\\\\\\n' \"$HOME\" >&2; yes | head -n 100000; exit 3"
	want := created.Home + " é😀<\f\x1b\"\\\n" + strings.Repeat("y\n", 100000)
	if output, exitCode, err := s.script(ctx, t, sandbox, script); output != want || exitCode != 3 || err != nil {
		t.Errorf("got %.200q, %d, %v", output, exitCode, err)
	}
	for range 2 {
		if err := s.Cleanup(ctx, sandbox); err != nil || len(server.Boxes()) > 0 {
			t.Errorf("cleanup gave %v and left %q", err, server.Boxes())
		}
	}
	_, _, err = s.script(ctx, t, sandbox, "true")
	wantError(t, err, abi.SandboxGone, "no such box")
	if memories.Contain(canary) || !memories.Contain("no such box") {
		t.Errorf("the scan finds the token: %t; the last response: %t", memories.Contain(canary), memories.Contain("no such box"))
	}

	for token, kind := range map[string]abi.Kind{"another-token": abi.Denied, "": abi.NotConfigured} {
		sandbox.Host = newOperator(token)
		_, err = s.Create(ctx, sandbox)
		wantError(t, err, kind, "")
	}
}

func TestServiceIsToldTheDeadline(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Timeout int }
		_ = json.NewDecoder(r.Body).Decode(&request)
		fmt.Fprintf(w, `{"exit_code":%d}`, (request.Timeout+59)/60)
	}))
	defer server.Close()
	s := fromDir(t, acmeboxDir, built(acmeboxDir))
	hour, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	for ctx, want := range map[context.Context]int{t.Context(): 0, hour: 60} {
		if _, minutes, err := s.script(ctx, t, sandboxAt(server.URL, "box-1"), ""); minutes != want || err != nil {
			t.Errorf("got %d minutes, %v; want %d", minutes, err, want)
		}
	}
}

func TestUnreadOutputDoesNotOutlastTheContext(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"exit_code":0,"output":"%s"}`, strings.Repeat("x", 200<<10))
	}))
	defer server.Close()
	s, pipes := fromDir(t, acmeboxDir, built(acmeboxDir)), newStreams(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_, _ = pipes.stdout.Read(make([]byte, 1))
	}()
	if _, err := s.Execute(ctx, sandboxAt(server.URL, "box-1"), pipes.command); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
