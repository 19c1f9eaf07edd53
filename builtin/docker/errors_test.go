package docker

import (
	"errors"
	"fmt"
	"testing"

	cerrdefs "github.com/containerd/errdefs"

	"github.com/hermbox/hermbox/abi"
)

func TestAnEnginesErrorKeepsItsCause(t *testing.T) {
	cause := fmt.Errorf("%s%w", "Error response from daemon: ", cerrdefs.ErrConflict)
	err := new(engine).explain("renaming", cause)
	if !cerrdefs.IsConflict(err) || err.Error() != "renaming: conflict" {
		t.Errorf("got %#v", err)
	}
}

func TestAFailedPullGetsItsKind(t *testing.T) {
	for cause, want := range map[error]abi.Kind{
		errors.New("toomanyrequests: slow down"): abi.RateLimited,
		errors.New("pull access DENIED"):         abi.Denied,
		errors.New("no matching manifest"):       abi.NotConfigured,
		cerrdefs.ErrNotFound:                     abi.NotConfigured,
		errors.New("connection reset"):           abi.Unreachable,
	} {
		if got := pullErrorKind(fromEngine(cause)); got != want {
			t.Errorf("%v is %s, not %s", cause, got, want)
		}
	}
}
