package guest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// A StatusError is a response that reports a failure. It wraps an [abi.Error]:
//
//	401, 403   denied
//	404, 410   sandbox_gone
//	429        rate_limited
//	408, 5xx   unreachable
//	3xx        not_configured
//	other      invalid
//
// The host answers sandbox_gone by running the command again in a new sandbox. Once a
// command may have started, return an error of another kind.
type StatusError struct {
	Status  int
	Headers map[string]string
	// Body is the start of the response's body.
	Body []byte
}

func (e *StatusError) Error() string {
	const limit = 300
	detail := strings.Join(strings.Fields(strings.ToValidUTF8(string(e.Body[:min(len(e.Body), limit)]), "")), " ")
	return strings.TrimSuffix(fmt.Sprintf("the service answered %d: %s", e.Status, detail), ": ")
}

func (e *StatusError) Unwrap() error {
	cause := &abi.Error{Kind: abi.Invalid, Message: e.Error()}
	switch status := e.Status; {
	case status == 401 || status == 403:
		cause.Kind, cause.Hint = abi.Denied, "check the backend's credential, and what it is allowed to do"
	case status == 404 || status == 410:
		cause.Kind = abi.SandboxGone
	case status == 429:
		cause.Kind, cause.Hint = abi.RateLimited, "wait, and try again"
	case status == 408 || status >= 500:
		cause.Kind, cause.Hint = abi.Unreachable, "try again later"
	case status/100 == 3:
		cause.Kind = abi.NotConfigured
		cause.Hint = "redirects are not followed: set the backend's URL to where it leads"
	}
	return cause
}

// Status returns the status of the [StatusError] that err wraps, or zero.
func Status(err error) int {
	if failure, ok := errors.AsType[*StatusError](err); ok {
		return failure.Status
	}
	return 0
}

// IgnoreGone returns nil for an error of kind sandbox_gone, as cleanup should.
func IgnoreGone(err error) error {
	if err != nil && abi.AsError(err).Kind == abi.SandboxGone {
		return nil
	}
	return err
}

// Hint returns err with another hint. Its text, kind and [Status] stay.
func Hint(err error, format string, args ...any) error {
	return hinted{abi.AsError(err).WithHint(format, args...), err}
}

type hinted struct{ flat, cause error }

func (h hinted) Error() string   { return h.flat.Error() }
func (h hinted) Unwrap() []error { return []error{h.flat, h.cause} }

// Check returns a row for doctor: detail if err is nil, and else err with its hint.
func Check(label, detail string, err error) abi.Check {
	if flat := abi.AsError(err); flat != nil {
		detail = strings.TrimSuffix(flat.Message+"; "+flat.Hint, "; ")
	}
	return abi.Check{OK: err == nil, Label: label, Detail: detail}
}
