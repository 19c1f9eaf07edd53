//go:build !linux

package protect

import (
	"context"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// Why says that nothing is protected, since there is no jail.
func Why(Scope, string) (reason string, protected bool) { return "", false }

// Restore refuses, since there is no jail.
func (Store) Restore(context.Context, string) (replaced string, _ error) {
	return "", abi.Errorf(abi.Unsupported, "held changes can be restored only on Linux")
}

// Guard only calls write, since there is no jail.
func Guard(_ Scope, write func() error) (notices []string, _ error) { return nil, write() }

// UseOf finds no jail.
func (Store) UseOf(string, time.Time) Use { return Use{} }

func (heldRecord) showToGit() error { return nil }
