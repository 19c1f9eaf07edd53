package runtime_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/local"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A box is a backend that runs real commands here, says its name in $RAN_ON, and keeps
// a record of its sandboxes' lives.
type box struct {
	backend.Backend
	manifest abi.Manifest

	mu     sync.Mutex
	events []string
	lives  int
	// These fail the next call of their kind.
	createErr, cleanupErr error
	executeErrs           []error
}

func newBox(name string) *box {
	return &box{Backend: local.New(), manifest: abi.Manifest{
		Name: name, Transport: abi.Duplex, Flags: abi.Flags{SessionIsolatedWhenNonpersistent: true},
		Settings: map[string]abi.Setting{"image": {Type: "string", Default: "small"}, "url": {Type: "url"}},
	}}
}

func (b *box) Manifest() abi.Manifest { return b.manifest }

func (b *box) Create(_ context.Context, sandbox backend.Sandbox) (abi.Created, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, fmt.Sprint("create ", sandbox.Settings["image"]))
	b.lives++
	err := b.createErr
	b.createErr = nil
	return abi.Created{State: fmt.Sprint(b.lives)}, err
}

func (b *box) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	b.mu.Lock()
	if len(b.executeErrs) > 0 {
		defer b.mu.Unlock()
		err := b.executeErrs[0]
		b.executeErrs = b.executeErrs[1:]
		return 0, err
	}
	b.mu.Unlock()
	command.Env = append(command.Env, "RAN_ON="+b.manifest.Name, "LIFE="+sandbox.State)
	return b.Backend.Execute(ctx, sandbox, command)
}

func (b *box) Cleanup(_ context.Context, sandbox backend.Sandbox) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, map[bool]string{true: "stop ", false: "destroy "}[sandbox.Persistent]+sandbox.State)
	err := b.cleanupErr
	b.cleanupErr = nil
	return err
}

func (b *box) history() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.events, ", ")
}

func (b *box) wantHistory(t *testing.T, want string) {
	t.Helper()
	if got := b.history(); got != want {
		t.Errorf("the backend was told: %s; want: %s", got, want)
	}
}

// run runs a command in a session, whatever comes of it.
func run(t *testing.T, rt *runtime.Runtime, session, text string) runtime.Result {
	result, _ := rt.Session(session).Exec(t.Context(), runtime.Command{Text: text})
	return result
}

func wantOutput(t *testing.T, result runtime.Result, stdout string) {
	t.Helper()
	if result.Status != runtime.StatusOK || result.Stdout != stdout {
		t.Errorf("got %+v (%v), want stdout %q", result, result.Error, stdout)
	}
}

func wantFailure(t *testing.T, result runtime.Result, status runtime.Status, words string) {
	t.Helper()
	if result.Status != status || !strings.Contains(result.Error.Message+" "+result.Error.Hint, words) {
		t.Errorf("got %+v (%#v), want %s with %q", result, result.Error, status, words)
	}
}

func wantNotice(t *testing.T, result runtime.Result, words string) {
	t.Helper()
	if !slices.ContainsFunc(result.Notices, func(notice string) bool { return strings.Contains(notice, words) }) {
		t.Errorf("got notices %q, want one with %q", result.Notices, words)
	}
}

// await waits for something that must happen, for far longer than it should take.
func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
