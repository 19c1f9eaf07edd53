//go:build unix

package hostfuncs

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// withProgram returns a rig whose program is the script, and whose one template is "run".
func withProgram(t *testing.T, script string, template ...string) *rig {
	r := newRig(t, abi.Capabilities{Process: &abi.Process{
		Programs: []string{"absent", "boxer"}, Env: []string{"BOXER_CACHE"}, Templates: map[string][]string{"run": append([]string{}, template...)},
	}})
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "boxer"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	r.env["PATH"], r.Sandbox.Dir = bin+":/usr/bin:/bin", t.TempDir()
	return r
}

func TestHostFillsTheTemplate(t *testing.T) {
	r := withProgram(t, `printf '<%s>' "$@"; test -d "$2" && echo "$BOXER_CACHE,$INHERITED,$ACME_TOKEN" >&2; exit 4`,
		"instance://{sandbox}", "{dir/overlay}", "--cpus={cpu}", "--memory={memory_mb}M", "--bind={binds}", "--userns={userns}", "{image}")
	t.Setenv("INHERITED", "hermbox's own")
	r.env["BOXER_CACHE"], r.Sandbox.Resources = "cache", &abi.Resources{CPU: 0.5}
	r.set("binds", []string{"/a", "/b c"})
	r.set("userns", false)
	r.set("image", "$(x) {sandbox}")
	want := abi.ProcessResult{ExitCode: 4, Stderr: "cache,,\n", Stdout: "<instance://box-1><" + r.Sandbox.Dir +
		"/files/overlay><--cpus=0.5><--bind=/a><--bind=/b c><--userns=false><$(x) {sandbox}>"}
	if got := must(r.start().Run("run")); got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}

	for value, words := range map[string]string{"--privileged": "starts with a hyphen", "": "has no value"} {
		r.set("image", value)
		_, err := r.start().Run("run")
		wantError(t, err, abi.NotConfigured, "terminal.acme_image "+words)
	}
	_, err := r.start().Run("other")
	wantError(t, err, abi.Denied, "no template")
}

func TestProgramIsNeverFoundInARelativeDirectory(t *testing.T) {
	r := withProgram(t, "")
	must(r.start().Run("run"))
	bin, _, _ := strings.Cut(r.env["PATH"], ":")
	t.Chdir(filepath.Dir(bin))
	r.env["PATH"] = filepath.Base(bin)
	_, err := r.start().Run("run")
	wantError(t, err, abi.NotConfigured, "absent or boxer is not in PATH")
}

func TestOutputIsMaskedAndBounded(t *testing.T) {
	got := must(withProgram(t, "echo "+token+" >&2; head -c 1000000 /dev/zero").start().Run("run"))
	if len(got.Stdout) != abi.MaxData || !got.Truncated || got.Stderr != "[REDACTED]\n" {
		t.Errorf("got %d bytes, truncated %t, and %q", len(got.Stdout), got.Truncated, got.Stderr)
	}
}

func TestDaemonDoesNotHoldUpItsTemplate(t *testing.T) {
	// The daemon lasts until the host closes its output.
	got := must(withProgram(t, "while echo; do sleep 0.05; done & echo started").start().Run("run"))
	if got.ExitCode != 0 || !strings.Contains(got.Stdout, "started") {
		t.Errorf("got %+v", got)
	}
}

func TestEndOfTheCallKillsTheProgram(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	host, _ := withProgram(t, "sleep 600").startWith(ctx)
	_, err := host.Run("run")
	wantError(t, err, abi.Internal, "deadline exceeded")
}

func TestCommandRunsOnceAndUnseen(t *testing.T) {
	r := withProgram(t, `shift; exec "$@"`, "exec", "{command}")
	r.Manifest.Capabilities.Process.Templates["list"] = []string{"list"}
	output := must(os.Create(filepath.Join(t.TempDir(), "output")))
	defer output.Close()
	host, call := r.startWith(t.Context())
	command := call.AddProcess(backend.Command{Argv: []string{"sh", "-c", "echo ran; kill -9 $$"}, Files: []*os.File{output, output, output}})

	_, err := host.RunCommand("list", command.Handle)
	wantError(t, err, abi.Invalid, "has no {command}")
	_, err = host.Run("run")
	wantError(t, err, abi.Invalid, "not a command that has yet to run")
	if got := must(host.RunCommand("run", command.Handle)); got != (abi.Executed{ExitCode: 137}) || !command.Ran || command.ExitCode != 137 {
		t.Errorf("the plugin got %+v, and the host %+v", got, command)
	}
	_, err = host.RunCommand("run", command.Handle)
	wantError(t, err, abi.Invalid, "not a command that has yet to run")
	if got := string(must(os.ReadFile(output.Name()))); got != "ran\n" {
		t.Errorf("the command printed %q", got)
	}
}
