//go:build linux

package wasmbackend

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
	"github.com/hermbox/hermbox/runtime/backend"
)

const e2bDir = "../../../plugins-wasm/e2b"

// liveOnE2B takes a sandbox through all that the plugin does, and returns which of the key and the
// service's tokens are then in the memory of any instance, or in what the plugin returned.
func liveOnE2B(t *testing.T, s *subject) (found, tokens []string) {
	fake := fakevendors.NewE2B(t)
	sandbox := backend.Sandbox{Dir: t.TempDir(), Host: keyHolder{newOperator(fakevendors.Token)}, Sandbox: abi.Sandbox{
		ID: "box-1", Persistent: true, IdleSeconds: 300,
		Settings: map[string]any{"api_url": fake.URL, "sandbox_url": fake.URL + "/envd", "template": "base"},
	}}
	var memories memoryScan
	ctx := memories.Watch(t.Context())
	// The collector reuses memory, so it is searched after each call.
	scan := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		for _, secret := range append(fake.Tokens(), fakevendors.Token, fakevendors.E2BRuleKey) {
			if memories.Contain(secret) || strings.Contains(sandbox.State, secret) {
				found = append(found, secret)
			}
		}
	}
	prints := func(script, want string, wantCode int) {
		t.Helper()
		output, exitCode, err := s.script(ctx, t, sandbox, script)
		if scan(err); output != want || exitCode != wantCode {
			t.Errorf("%s: got %q and %d", script, output, exitCode)
		}
	}

	created, err := s.Create(ctx, sandbox)
	sandbox.State = created.State
	scan(err)
	scan(s.Upload(ctx, sandbox, filepath.Join(created.Home, "file"), []byte("kept\n")))
	prints("cat file; echo oops >&2; exit 3", "kept\noops\n", 3)
	prints("kill -TERM $$", "", 143)

	scan(s.Cleanup(ctx, sandbox))
	_, err = s.Create(ctx, sandbox)
	scan(err)
	fake.Expire()
	prints("cat file", "kept\n", 0)

	// The fake quotes the token that it was sent.
	fake.Fail("/Start", fakevendors.Fault{Status: 500})
	_, _, err = s.script(ctx, t, sandbox, "true")
	wantError(t, err, abi.Unreachable, "Internal Server Error for ")
	_, err = s.Doctor(ctx, sandbox)
	scan(err)

	sandbox.Persistent = false
	scan(s.Cleanup(ctx, sandbox))
	_, _, err = s.script(ctx, t, sandbox, "true")
	wantError(t, err, abi.SandboxGone, "doesn't exist")
	scan(nil)
	return slices.Compact(slices.Sorted(slices.Values(found))), fake.Tokens()
}

func TestE2BHasNoTokenInItsMemory(t *testing.T) {
	t.Parallel()
	if found, tokens := liveOnE2B(t, fromDir(t, e2bDir, built(e2bDir))); len(found) > 0 || len(tokens) != 2 {
		t.Errorf("found %q; the service issued %q", found, tokens)
	}

	// The control: the same module, with two fields fewer among its manifest's secrets.
	control := fromDir(t, e2bDir, built(e2bDir))
	control.manifest.Capabilities.HTTP[0].Secrets = []string{"trafficAccessToken"}
	if found, tokens := liveOnE2B(t, control); !slices.Equal(found, []string{tokens[0], fakevendors.E2BRuleKey}) {
		t.Errorf("the control found %q of %q", found, tokens)
	}
}
