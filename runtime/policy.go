package runtime

import (
	"errors"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

// A policy is everything that decides how a command runs. It never changes: a call
// takes one at its start, and what is displayed comes from the same value.
type policy struct {
	config   *config.Config
	backends *backend.Registry
	secrets  *secrets.Keeper

	inventory *plugins.Inventory
	installed map[string]*installed // by name; those with a fault are not among backends
	pins      func() plugins.Pins
}

// Config returns the configuration that the next command would run under.
func (r *Runtime) Config() (*config.Config, error) {
	p, err := r.current()
	if err != nil {
		return nil, err
	}
	return p.config, nil
}

// Reload reads the configuration again, whether or not it seems to have changed.
func (r *Runtime) Reload() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reload()
}

// current returns the policy in force. While the files cannot be loaded there is none:
// a command never runs under a policy that the user has since changed.
func (r *Runtime) current() (*policy, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.policy.Load(); p.config.Stale() || p.inventory.Stale() {
		if err := r.reload(); err != nil {
			return nil, err
		}
	}
	return r.policy.Load(), nil
}

// latest is [Runtime.current] for showing records, which a fault in the files must not hide.
func (r *Runtime) latest() *policy {
	if p, err := r.current(); err == nil {
		return p
	}
	return r.policy.Load()
}

func (r *Runtime) reload() (err error) {
	previous, next := r.policy.Load(), &policy{}
	next.pins = sync.OnceValue(func() plugins.Pins { return plugins.PinsOf(next.config) })
	r.addInstalled(next)
	if err := r.configure(next, previous); err != nil {
		return err
	}
	if previous != nil {
		next.keepLoaded(previous)
		if next.backends, err = r.register(next.installed); err != nil {
			return err
		}
	}

	next.secrets = next.newKeeper()

	r.policy.Store(next)
	r.closeReplaced(previous, next)
	warnings := next.config.Warnings()
	if problem := next.inventory.Problem; problem != nil {
		warnings = append(warnings, withHint(abi.AsError(problem)))
	}
	for _, warning := range warnings {
		if !r.warned[warning] {
			r.warned[warning] = true
			r.logger.Warn(next.printable(warning))
		}
	}
	return nil
}

// configure gives a policy its backends and the configuration for them. An installed plugin
// whose keys cannot be declared is set aside, so that it stops no other backend.
func (r *Runtime) configure(p, previous *policy) error {
	load := func(with map[string]*installed) (err error) {
		if p.backends, err = r.register(with); err != nil {
			return err
		}
		schema := schemaOf(p.backends)
		if previous == nil {
			p.config, err = config.Load(r.source, schema)
		} else {
			p.config, err = previous.config.Reload(schema)
		}
		if err != nil {
			return notConfigured(err)
		}
		return nil
	}
	if err := load(p.installed); err == nil || len(p.installed) == 0 {
		return err
	}
	if err := load(nil); err != nil {
		return err
	}
	for _, i := range p.installed {
		if i.record.Fault == nil {
			i.record.Fault = r.fitsBuiltin(p, i.record.Manifest)
		}
	}
	return load(p.installed)
}

// printable makes a message fit to leave the runtime.
func (p *policy) printable(text string) string { return plaintext.Line(p.secrets.Redact(text)) }

// report is [policy.printable] for an error.
func (p *policy) report(err error) *abi.Error {
	flat := abi.AsError(err)
	flat.Message, flat.Hint = p.printable(flat.Message), p.printable(flat.Hint)
	return flat
}

// notConfigured gives an error of package config its kind.
func notConfigured(err error) error {
	if errors.Is(err, config.ErrPinned) {
		return refusal{abi.Errorf(abi.Denied, "%v", err)}
	}
	return abi.Errorf(abi.NotConfigured, "%v", err)
}

// A refusal is policy's no, as against a failure.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }
