package modal

import (
	"context"
	"errors"
	"fmt"

	sdk "github.com/modal-labs/modal-client/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
)

func is[T error](err error) bool { return errors.As(err, new(T)) }

func isNotFound(err error) bool {
	return is[sdk.NotFoundError](err) || status.Code(err) == codes.NotFound
}

// An sdkError shows only the server's message, if the error that it wraps has one.
type sdkError struct{ cause error }

func (e sdkError) Error() string {
	var remote interface{ GRPCStatus() *status.Status }
	if errors.As(e.cause, &remote) {
		return remote.GRPCStatus().Message()
	}
	return e.cause.Error()
}

func (e sdkError) Unwrap() error { return backenderr.Cause(e.cause) }

// explain gives a kind to an error that has outlasted the SDK's retries.
func explain(doing string, err error) error {
	if is[*abi.Error](err) || errors.Is(err, context.Canceled) {
		return fmt.Errorf("%s: %w", doing, err)
	}
	kind, hint := abi.Unreachable, "check the network and Modal's status page, and try again"
	switch code := status.Code(err); {
	case code == codes.Unauthenticated, code == codes.PermissionDenied:
		kind, hint = abi.Denied, "check MODAL_TOKEN_ID and MODAL_TOKEN_SECRET, or run `modal token new`"
	case code == codes.ResourceExhausted, is[sdk.ResourceExhaustedError](err):
		kind, hint = abi.RateLimited, "try again later, or look at the workspace's limits"
	case code == codes.InvalidArgument, code == codes.FailedPrecondition, isNotFound(err), is[sdk.InvalidError](err),
		is[sdk.RemoteError](err):
		kind = abi.NotConfigured
		hint = "check terminal.modal_image, the terminal.container_* limits and MODAL_ENVIRONMENT"
	case code == codes.Unimplemented:
		kind, hint = abi.Unsupported, "upgrade hermbox"
	}
	return abi.Errorf(kind, "%s at Modal: %w", doing, sdkError{err}).WithHint("%s", hint)
}
