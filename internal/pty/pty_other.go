//go:build !unix

package pty

import (
	"errors"
	"os"

	"github.com/hermbox/hermbox/runtime/console"
)

// Open always fails on this system.
func Open(console.Size) (master, slave *os.File, err error) { return nil, nil, errors.ErrUnsupported }
