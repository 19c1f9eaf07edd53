//go:build !linux

package testhost

import (
	"errors"
	"net"
)

func listenBeside(string) (net.Listener, error) { return nil, errors.ErrUnsupported }
