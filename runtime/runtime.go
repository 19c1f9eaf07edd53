// Package runtime runs an agent's shell commands on a terminal backend, under the
// user's configuration and the administrator's policy.
//
// Most programs call [Open] once, and [Session.Exec] for each command. Every surface
// of hermbox does just that, so policy is applied in one place.
//
// docs/embedding.md lists the names that later releases keep. The others serve the hermbox program.
//
// A Runtime is safe for concurrent use. It notices changes to the configuration files
// and to the installed plugins before each command.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/activity"
	"github.com/hermbox/hermbox/runtime/internal/changes"
	"github.com/hermbox/hermbox/runtime/internal/consent"
	"github.com/hermbox/hermbox/runtime/internal/jobs"
	"github.com/hermbox/hermbox/runtime/internal/notice"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// Options say which backends a [Runtime] has, and where it was launched.
type Options struct {
	// Backends are the native backends, such as builtin/local. Those that are an
	// [io.Closer] are closed with the runtime.
	Backends []backend.Backend
	// Bundled holds plugins that need no grant, each as NAME.wasm.gz. See builtin/bundled.
	Bundled fs.FS

	// Environ is the launching environment. Nil means the process's own.
	Environ []string
	// Dir is the launch directory. Empty means the process's own.
	Dir string
	// Profile names a profile. Empty means the default one.
	Profile string
	// Overlay holds terminal settings as key=value. The profile's config.yaml beats them.
	Overlay []string
	// ScreenKeeper is a command that calls [Runtime.KeepScreen] for the job whose id is added to it, and is
	// left running for each job on a terminal. Without one, this Runtime keeps the screens until it is closed.
	ScreenKeeper []string

	// Logger gets warnings about the configuration, each once; progress at the info level;
	// and plugins' logs at the debug level. Nil means [slog.Default].
	Logger *slog.Logger
}

// A Runtime runs commands for one profile.
type Runtime struct {
	policies  *policy.Loader
	sandboxes *sandbox.Manager
	jobs      jobs.Manager
	consent   *consent.Manager
	changes   changes.Manager
	monitor   *activity.Monitor

	// closing ends the calls under way, which running counts.
	mu      sync.Mutex
	closing context.Context
	close   context.CancelFunc
	running sync.WaitGroup
}

// Open reads the configuration and the backends' manifests. It starts nothing.
//
// On Linux it makes the process non-dumpable, so that commands cannot read its
// environment or memory. That also turns off core dumps, and keeps debuggers from
// attaching without privilege.
func Open(options Options) (*Runtime, error) {
	if err := secrets.HideProcess(); err != nil {
		return nil, err
	}
	source, err := options.source()
	if err != nil {
		return nil, err
	}
	policies, err := policy.NewLoader(source, options.Backends, options.Bundled, cmp.Or(options.Logger, slog.Default()))
	if err != nil {
		return nil, err
	}
	r := &Runtime{policies: policies, sandboxes: sandbox.NewManager(policies)}
	keepers := &jobs.Keepers{Policies: policies, Command: options.ScreenKeeper, Keep: r.KeepScreen}
	r.jobs = jobs.Manager{Sandboxes: r.sandboxes, Keepers: keepers}
	r.sandboxes.Jobs = r.jobs
	r.consent = &consent.Manager{Policies: policies, Sandboxes: r.sandboxes}
	r.monitor = activity.NewMonitor(policies, r.jobs)
	r.closing, r.close = context.WithCancel(context.Background())
	return r, nil
}

func (o Options) source() (config.Source, error) {
	source := config.Source{Environ: o.Environ, Profile: o.Profile, Overlay: o.Overlay}
	if source.Environ == nil {
		source.Environ = os.Environ()
	}
	var err error
	if source.Dir, err = filepath.Abs(o.Dir); err != nil {
		return source, abi.Errorf(abi.Invalid, "the current directory is gone: %w", err).
			WithHint("change to one that exists")
	}
	return source, nil
}

// SetEnviron replaces [Options.Environ] for later calls. It must lead to the same profile.
func (r *Runtime) SetEnviron(environ []string) { r.policies.SetEnviron(environ) }

// Close interrupts the commands that are running and waits for them. Sessions,
// sandboxes and background processes remain for a later Runtime, unless they are
// configured to end with the process.
func (r *Runtime) Close() error {
	r.mu.Lock()
	r.close()
	r.mu.Unlock()
	r.running.Wait()
	r.changes.Close()
	err := r.sandboxes.Close()
	return errors.Join(err, r.policies.Close())
}

// call calls f under the policy of the moment, with a context that [Runtime.Close] ends too.
// It masks the secrets in f's error.
func (r *Runtime) call(ctx context.Context, f func(context.Context, *policy.Policy) error) error {
	r.mu.Lock()
	if r.closing.Err() != nil {
		r.mu.Unlock()
		return abi.Errorf(abi.Invalid, "the runtime is closed")
	}
	r.running.Add(1)
	r.mu.Unlock()
	defer r.running.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.closing, cancel)()
	p, err := r.policies.Current()
	if err != nil {
		return err
	}
	return p.Report(f(ctx, p))
}

// fromPolicy is for a method that only looks at the policy of the moment.
func fromPolicy[T any](r *Runtime, f func(*policy.Policy) (T, error)) (T, error) {
	p, err := r.policies.Current()
	if err != nil {
		var none T
		return none, err
	}
	value, err := f(p)
	return value, p.Report(err)
}

// locate finds where a session's commands would run. The choice is filled in even after an error.
func (r *Runtime) locate(
	p *policy.Policy, call config.Call, session string, notices *notice.List,
) (policy.Choice, sandbox.Target, error) {
	choice, err := p.Choose(call, notices)
	if err != nil {
		return choice, sandbox.Target{}, err
	}
	t, err := r.sandboxes.Locate(choice, session, notices)
	return choice, t, sandbox.ExplainNoJail(choice, err)
}
