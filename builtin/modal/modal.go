// Package modal is the modal backend.
package modal

import (
	"context"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// New returns the backend.
func New() backend.Backend { return unfinished{} }

type unfinished struct{ backend.Backend }

func (unfinished) Manifest() abi.Manifest { return abi.Manifest{Name: "modal"} }

func (unfinished) Doctor(context.Context, backend.Sandbox) ([]abi.Check, error) {
	return nil, abi.Errorf(abi.Unsupported, "not built")
}
