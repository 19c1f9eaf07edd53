// Package runtime runs an agent's shell commands on a terminal backend, under the
// user's configuration and the administrator's policy.
//
// Most programs call [Open] once, and [Session.Exec] for each command. Every surface
// of hermbox does just that, so policy is applied in one place.
//
// A Runtime is safe for concurrent use. It notices changes to the configuration files
// and to the installed plugins before each command.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/journal"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
	"github.com/hermbox/hermbox/runtime/internal/shell"
	"github.com/hermbox/hermbox/runtime/internal/store"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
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

	// Logger gets warnings about the configuration, each once; progress at the info level;
	// and plugins' logs at the debug level. Nil means [slog.Default].
	Logger *slog.Logger
}

// A Runtime runs commands for one profile.
type Runtime struct {
	source  config.Source
	profile string
	logger  *slog.Logger
	store   store.Store
	salt    func() (string, error)
	journal *journal.Journal
	shell   shell.Runner

	builtin []backend.Entry

	// closing ends the calls under way, which running counts.
	closing  context.Context
	close    context.CancelFunc
	running  sync.WaitGroup
	sweeping sync.Once
	used     sync.Map // has the ID of each sandbox that this process has used
	held     held

	// policy is replaced under mu. A plugin's log reads it without, since a reload may be
	// waiting for that plugin.
	policy atomic.Pointer[policy]
	mu     sync.Mutex
	warned map[string]bool
	// replaced plugins are closed again at the end: a command under way may have loaded one anew.
	replaced []io.Closer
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
	profile, err := config.ProfileDir(source)
	if err != nil {
		return nil, notConfigured(err)
	}
	r := &Runtime{source: source, profile: profile, logger: options.Logger, warned: map[string]bool{}}
	if r.logger == nil {
		r.logger = slog.Default()
	}
	r.store = store.Store(r.statePath("sandboxes"))
	r.salt = sync.OnceValues(r.store.Salt)
	r.journal = journal.New(r.statePath("log"))
	for _, native := range options.Backends {
		r.builtin = append(r.builtin, backend.Entry{Backend: native, Origin: backend.Native})
	}
	if err := r.addBundled(options.Bundled); err != nil {
		return nil, err
	}
	if err := r.Reload(); err != nil {
		return nil, err
	}
	if err := r.claimSandboxes(r.policy.Load()); err != nil {
		// Until a later process succeeds, another profile's sandboxes are listed but refused.
		r.logger.Debug(r.policy.Load().printable("deciding whose the sandboxes are: " + err.Error()))
	}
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
		return source, abi.Errorf(abi.Invalid, "the current directory is gone: %v", err).WithHint("change to one that exists")
	}
	return source, nil
}

// Workspace returns the project that the runtime was launched in: the top of its git
// checkout, or else the launch directory.
func (r *Runtime) Workspace() string {
	found, _ := workspace.Find(r.source.Dir) // one that is gone keeps its name
	return cmp.Or(found.Root, r.source.Dir)
}

// statePath returns a path under the directory that holds all of hermbox's own files.
func (r *Runtime) statePath(name string) string { return filepath.Join(r.profile, "hermbox", name) }

// Close interrupts the commands that are running and waits for them. Sessions,
// sandboxes and background processes remain for a later Runtime, unless they are
// configured to end with the process.
func (r *Runtime) Close() error {
	r.mu.Lock()
	r.close()
	r.mu.Unlock()
	r.running.Wait()

	err := r.letGo()
	r.shell.Close()
	for _, entry := range r.builtin {
		if closer, ok := entry.Backend.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range r.policy.Load().installed {
		err = errors.Join(err, i.backend.Close())
	}
	for _, closer := range r.replaced {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// beginWithPolicy is [Runtime.begin] for a call that keeps to the policy as it is now.
func (r *Runtime) beginWithPolicy(ctx context.Context) (_ context.Context, _ *policy, end func(), _ error) {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	p, err := r.current()
	if err != nil {
		end()
		return nil, nil, nil, err
	}
	return ctx, p, end, nil
}

// begin counts a call, and returns a context that [Runtime.Close] ends too.
func (r *Runtime) begin(ctx context.Context) (_ context.Context, end func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing.Err() != nil {
		return nil, nil, abi.Errorf(abi.Invalid, "the runtime is closed")
	}
	r.running.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.closing, cancel)
	return ctx, func() {
		stop()
		cancel()
		r.running.Done()
	}, nil
}
