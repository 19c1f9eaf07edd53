package sandbox

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/hermbox/hermbox/runtime/backend"
)

type beginsWith struct {
	backend.Backend
	begin func(context.Context) (func() []string, error)
}

func (b beginsWith) Begin(ctx context.Context, _ backend.Sandbox) (func() []string, error) {
	return b.begin(ctx)
}

func jailThatBegins(begin func(context.Context) (func() []string, error)) Target {
	return Target{Location: Jail, Backend: backend.Entry{Backend: beginsWith{begin: begin}}}
}

func TestEarlyBeginningIsEndedOnlyIfNoShellTookIt(t *testing.T) {
	t.Parallel()
	target := jailThatBegins(func(context.Context) (func() []string, error) {
		return func() []string { return []string{"ended"} }, nil
	})
	if got := target.beginEarly(t.Context()).close(); !slices.Equal(got, []string{"ended"}) {
		t.Errorf("one that was not taken gives %q", got)
	}

	b, recreated := target.beginEarly(t.Context()), target
	recreated.Record.Generation = "next"
	if !b.isFor(target) || b.isFor(recreated) {
		t.Error("it is not for its own sandbox alone")
	}
	if _, err := b.take(t.Context()); err != nil || b.isFor(target) {
		t.Errorf("it cannot be taken just once: %v", err)
	}
	if got := b.close(); got != nil {
		t.Errorf("one that was taken gives %q", got)
	}
}

func TestEarlyBeginningStopsWithItsShell(t *testing.T) {
	t.Parallel()
	b := jailThatBegins(func(ctx context.Context) (func() []string, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}).beginEarly(t.Context())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := b.take(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
