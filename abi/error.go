package abi

import (
	"errors"
	"fmt"
)

// A Kind says what a caller can do about an [Error]. The set is closed: the host
// reads any other value from a plugin as [Internal].
type Kind string

// The kinds of error.
const (
	// NotConfigured: a setting or credential is missing or wrong.
	NotConfigured Kind = "not_configured"
	// Denied: policy, a grant or the vendor said no.
	Denied Kind = "denied"
	// Unreachable: the service or machine did not answer.
	Unreachable Kind = "unreachable"
	// SandboxGone: the sandbox no longer exists and the command did not start.
	// The host answers by creating the sandbox again.
	SandboxGone Kind = "sandbox_gone"
	// RateLimited: the same call may work later.
	RateLimited Kind = "rate_limited"
	// Unsupported: this machine, image or backend cannot do what was asked.
	Unsupported Kind = "unsupported"
	// Invalid: the request makes no sense as it stands.
	Invalid Kind = "invalid"
	// LimitExceeded: a bound on size, memory, handles or time was passed.
	LimitExceeded Kind = "limit_exceeded"
	// PluginFault: a plugin crashed or broke the ABI.
	PluginFault Kind = "plugin_fault"
	// Internal: anything else.
	Internal Kind = "internal"
)

// Known reports whether k is one of the kinds above.
func (k Kind) Known() bool {
	switch k {
	case NotConfigured, Denied, Unreachable, SandboxGone, RateLimited,
		Unsupported, Invalid, LimitExceeded, PluginFault, Internal:
		return true
	}
	return false
}

// An Error names a cause and, in its hint, the next step.
type Error struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
	Hint    string `json:"hint"`

	cause error // it does not cross the wire
}

// Errorf returns an error of the given kind. As with [fmt.Errorf], it wraps each operand of %w.
func Errorf(kind Kind, format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	return &Error{Kind: kind, Message: cause.Error(), cause: cause}
}

// WithHint returns an error like e that names the next step. It wraps e.
func (e *Error) WithHint(format string, args ...any) *Error {
	return &Error{Kind: e.Kind, Message: e.Message, Hint: fmt.Sprintf(format, args...), cause: e}
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the cause, for [errors.Is] and [errors.As]. An error that was decoded from
// JSON has none.
func (e *Error) Unwrap() error { return e.cause }

// AsError wraps err in an Error. The message is all of err's text; the kind and hint
// are those of the first Error that it wraps, else [Internal] and none.
// AsError(nil) is nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	wrapped := &Error{Kind: Internal, Message: err.Error(), cause: err}
	if inner, ok := errors.AsType[*Error](err); ok {
		wrapped.Kind, wrapped.Hint = inner.Kind, inner.Hint
	}
	return wrapped
}
