//go:build live

package tests

import (
	"os"
	"testing"

	"github.com/hermbox/hermbox/builtin/modal"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// This spends money at Modal.
func TestLiveModal(t *testing.T) {
	u := testenv.NewUser(t)
	for _, name := range []string{"MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"} {
		if os.Getenv(name) == "" {
			t.Skipf("%s is not set", name)
		}
		u.Environ = append(u.Environ, name+"="+os.Getenv(name))
	}
	const config = "terminal:\n  backend: modal\n  modal_image: python:3.13\n  modal_deadline_seconds: 1800\n"
	u.Configure(config)
	rt := u.Open(modal.New())
	defer destroySandboxes(t, rt)
	wantOutput(t, attempt(rt, "", "echo kept >/etc/file"), "")
	stopSandbox(t, rt)
	wantOutput(t, attempt(rt, "", "cat /etc/file"), "kept")
	t.Run("conforms", func(t *testing.T) { conform(t, rt, "modal") })
}
