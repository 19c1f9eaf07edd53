package docker

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/client"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
)

// A textSentinel is a failure that the engine reports only in words. It lists them in lower case.
type textSentinel struct{ phrases []string }

func (s *textSentinel) Error() string { return s.phrases[0] }

// These match an error that has been through [fromEngine].
var (
	errBashNotFound = &textSentinel{[]string{`"bash": executable file not found`}}
	errNoQuotas     = &textSentinel{[]string{"storage-opt", "storage option", "quota"}}

	// The engine reports most of a registry's answers as its own internal errors.
	errPullRateLimited = &textSentinel{[]string{"toomanyrequests"}}
	errPullDenied      = &textSentinel{[]string{"unauthorized", "denied", "credentials"}}
	errBadManifest     = &textSentinel{[]string{"manifest"}}
)

// An engineError wraps an error of the engine's client. No other code looks at such an error's text.
type engineError struct{ cause error }

// fromEngine returns nil for nil.
func fromEngine(err error) error {
	if err == nil {
		return nil
	}
	return engineError{err}
}

// Error leaves out the client's boilerplate.
func (e engineError) Error() string {
	text := strings.TrimPrefix(e.cause.Error(), "Error response from daemon: ")
	if strings.HasPrefix(text, "Cannot connect to the Docker daemon") {
		return "nothing is listening there"
	}
	return text
}

func (e engineError) Unwrap() error { return backenderr.Cause(e.cause) }

func (e engineError) Is(target error) bool {
	sentinel, ok := target.(*textSentinel)
	if !ok {
		return false
	}
	text := strings.ToLower(e.cause.Error())
	return slices.ContainsFunc(sentinel.phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// explain gives one of the client's errors its kind and hint.
func (e *engine) explain(doing string, err error) error {
	switch {
	case err == nil || errors.Is(err, context.Canceled) || errors.As(err, new(*abi.Error)):
		return err
	case errors.Is(err, fs.ErrPermission):
		return abi.Errorf(abi.Denied, "this user may not use the Docker engine at %s", e.address).
			WithHint("join the docker group, or run rootless Docker or Podman")
	case client.IsErrConnectionFailed(err) || errors.Is(err, context.DeadlineExceeded):
		return abi.Errorf(abi.Unreachable, "the Docker engine at %s does not answer: %w", e.address, fromEngine(err)).
			WithHint("start Docker, or point DOCKER_HOST at a running engine")
	case cerrdefs.IsInvalidArgument(err):
		return abi.Errorf(abi.NotConfigured, "%s: %w", doing, fromEngine(err)).
			WithHint("check the terminal.docker_* and terminal.container_* settings")
	}
	return abi.Errorf(abi.Internal, "%s: %w", doing, fromEngine(err)).
		WithHint("check the terminal.docker_* settings and the engine's log")
}

func pullErrorKind(err error) abi.Kind {
	switch {
	case errors.Is(err, errPullRateLimited):
		return abi.RateLimited
	case errors.Is(err, errPullDenied):
		return abi.Denied
	case cerrdefs.IsNotFound(err) || errors.Is(err, errBadManifest):
		return abi.NotConfigured
	}
	return abi.Unreachable
}

var errPaused = abi.Errorf(abi.Unreachable, "the container is paused").
	WithHint("the next command resumes it, as does `docker unpause`")

func errGone() error { return abi.Errorf(abi.SandboxGone, "the container has been stopped or removed") }

// errLost is for a command whose outcome is not known.
func errLost(format string, args ...any) error {
	return abi.Errorf(abi.Unreachable, format, args...).
		WithHint("the command may have run in part; check before running it again")
}
