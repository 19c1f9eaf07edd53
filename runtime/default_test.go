package runtime_test

import (
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

func TestTheJailIsTheDefaultOnlyWhereItIsPassed(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t).WithDefaultBackend()
	withJail, without := u.Options(), u.Options()
	without.Bundled = nil
	if got, err := u.OpenWith(withJail).Summary(); got.Backend != "jail" {
		t.Errorf("with the bundled plugins: %+v, %v", got, err)
	}
	if got, err := u.OpenWith(without).Summary(); got.Backend != "local" || got.Confinement != "unconfined" {
		t.Errorf("without them: %+v, %v", got, err)
	}
}
