// Package wasmbackend makes a backend of a WebAssembly module, and believes nothing that
// the module says until it has checked it.
package wasmbackend

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Deadlines. That of execute is the command's own.
const (
	createDeadline  = 10 * time.Minute // it may build an image
	cleanupDeadline = 2 * time.Minute
	doctorDeadline  = 15 * time.Second
)

// Limits on what a plugin returns.
const (
	maxState = 64 << 10
	maxText  = 1000
	maxRows  = 20 // of checks or notices
)

// A Host is what every plugin of one runtime shares.
type Host struct {
	CacheDir string
	Limits   wasm.Limits
	// Log is given each line that a plugin logs, unfiltered.
	Log func(plugin, line string)
}

// A Backend is a plugin as a [backend.Backend]. Its module is loaded by the first call.
type Backend struct {
	manifest abi.Manifest
	open     func() (wasm.Source, error)
	host     Host

	jails       confine.Jails
	connections hostfuncs.Connections

	mu     sync.Mutex
	module *wasm.Module
}

// New returns the backend for a module with the given manifest. open is called when
// the module is first needed.
func New(manifest abi.Manifest, open func() (wasm.Source, error), host Host) *Backend {
	return &Backend{manifest: manifest, open: open, host: host}
}

// Manifest implements [backend.Backend].
func (p *Backend) Manifest() abi.Manifest { return p.manifest }

// Load compiles the module, if that has not been done.
func (p *Backend) Load(ctx context.Context) error {
	_, err := p.load(ctx)
	return err
}

func (p *Backend) load(ctx context.Context) (*wasm.Module, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.module != nil {
		return p.module, nil
	}
	source, err := p.open()
	if err == nil {
		p.module, err = wasm.Load(ctx, source, p.manifest.Capabilities, p.host.CacheDir, p.host.Limits)
	}
	if err != nil {
		return nil, fmt.Errorf("the plugin %s cannot be loaded: %w", p.manifest.Name, printable(err))
	}
	return p.module, nil
}

// Close frees the module. Sandboxes are left as they are.
func (p *Backend) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.module != nil {
		p.module.Close()
		p.module = nil
	}
	p.jails.Close()
	p.connections.Close()
	return nil
}

// Create implements [backend.Backend].
func (p *Backend) Create(ctx context.Context, sandbox backend.Sandbox) (abi.Created, error) {
	created, err := callWithin[abi.Created](ctx, p, abi.ExportCreate, createDeadline, sandbox)
	switch {
	case err != nil:
		return abi.Created{}, err
	case len(created.State) > maxState:
		return abi.Created{}, p.fault(abi.ExportCreate, "its state is larger than %d KiB", maxState>>10)
	case created.Home != "" && (created.Home[0] != '/' || plaintext.Cut(created.Home, maxText) != created.Home):
		return abi.Created{}, p.fault(abi.ExportCreate, "its home is not an absolute path")
	}
	created.Notices = created.Notices[:min(len(created.Notices), maxRows)]
	for i, notice := range created.Notices {
		created.Notices[i] = p.manifest.Name + ": " + plaintext.Cut(notice, maxText)
	}
	return created, nil
}

// Cleanup implements [backend.Backend].
func (p *Backend) Cleanup(ctx context.Context, sandbox backend.Sandbox) error {
	_, err := callWithin[abi.None](ctx, p, abi.ExportCleanup, cleanupDeadline, sandbox)
	if p.manifest.Capabilities.Confined != nil {
		err = errors.Join(err, p.jails.Stop(sandbox))
	}
	return err
}

// Doctor implements [backend.Backend].
func (p *Backend) Doctor(ctx context.Context, sandbox backend.Sandbox) ([]abi.Check, error) {
	diagnosis, err := callWithin[abi.Diagnosis](ctx, p, abi.ExportDoctor, doctorDeadline, sandbox)
	checks := diagnosis.Checks[:min(len(diagnosis.Checks), maxRows)]
	for i, check := range checks {
		checks[i].Label, checks[i].Detail = plaintext.Cut(check.Label, maxText), plaintext.Cut(check.Detail, maxText)
	}
	return checks, err
}

// callWithin calls an export that needs no handles. One that the plugin lacks gives
// the zero result.
func callWithin[Result any](
	ctx context.Context, p *Backend, export string, deadline time.Duration, sandbox backend.Sandbox,
) (none Result, _ error) {
	module, err := p.load(ctx)
	if err != nil || !module.Exports(export) {
		return none, err
	}
	tooSlow := abi.Errorf(abi.LimitExceeded, "it took longer than %v", deadline)
	ctx, cancel := context.WithTimeoutCause(ctx, deadline, tooSlow)
	defer cancel()
	host := p.newCall(ctx, sandbox)
	defer host.Close()
	return call[Result](ctx, p, export, sandbox.Sandbox, host)
}

func (p *Backend) newCall(ctx context.Context, sandbox backend.Sandbox) *hostfuncs.Call {
	scope := hostfuncs.Scope{Manifest: p.manifest, Sandbox: sandbox, Connections: &p.connections}
	return hostfuncs.NewCall(ctx, scope, func(line string) { p.host.Log(p.manifest.Name, line) })
}

func call[Result any](
	ctx context.Context, p *Backend, export string, request any, host *hostfuncs.Call,
) (none Result, _ error) {
	module, err := p.load(ctx)
	if err != nil {
		return none, err
	}
	input, err := json.Marshal(request)
	if err != nil {
		return none, err
	}
	output, err := module.Call(ctx, export, input, host)
	if err != nil {
		if errors.Is(err, context.Canceled) {
			return none, err
		}
		fault := p.fault(export, "%s", printable(err).Message)
		fault.Kind = abi.AsError(err).Kind
		return none, fault
	}

	var reply abi.Reply[Result]
	switch err := json.Unmarshal(output, &reply); {
	case err != nil:
		return none, p.fault(export, "its reply is not valid: %s", printable(err).Message)
	case reply.Error != nil:
		return none, fmt.Errorf("%s: %w", p.manifest.Name, printable(reply.Error))
	case reply.Result == nil:
		return none, p.fault(export, "its reply has neither a result nor an error")
	}
	return *reply.Result, nil
}

func (p *Backend) fault(export, format string, args ...any) *abi.Error {
	return abi.Errorf(abi.PluginFault, "the plugin %s failed in %s: %s",
		p.manifest.Name, export, fmt.Sprintf(format, args...)).
		WithHint("try again, and tell the plugin's author if it goes on")
}

// printable makes an error that a plugin had a hand in fit to show.
func printable(err error) *abi.Error {
	flat := abi.AsError(err)
	if !flat.Kind.Known() {
		flat.Kind = abi.Internal
	}
	flat.Message, flat.Hint = plaintext.Cut(flat.Message, maxText), plaintext.Cut(flat.Hint, maxText)
	return flat
}
