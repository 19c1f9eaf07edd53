//go:build live

package tests

import (
	"os"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// This makes a pod and a claim in the cluster, which needs a default storage class.
func TestLiveKubernetes(t *testing.T) {
	kubeconfig, context := os.Getenv("KUBECONFIG"), os.Getenv("HERMBOX_LIVE_CONTEXT")
	if kubeconfig == "" || context == "" {
		t.Skip("KUBECONFIG and HERMBOX_LIVE_CONTEXT are not both set")
	}
	u := testenv.NewUser(t)
	u.Environ = append(u.Environ, "KUBECONFIG="+kubeconfig, "TERMINAL_KUBERNETES_CONTEXT="+context)
	u.Configure("terminal:\n  backend: kubernetes\n  kubernetes_image: python:3.13\n  kubernetes_deadline_seconds: 1800\n" +
		"  container_memory: 512\n  container_disk: 1024\n")
	rt := u.Open()
	defer destroySandboxes(t, rt)
	wantOutput(t, attempt(rt, "", "echo kept >~/file"), "")
	stopSandbox(t, rt)
	wantOutput(t, attempt(rt, "", "cat ~/file"), "kept")
	t.Run("conforms", func(t *testing.T) { conform(t, rt, "kubernetes") })
}
