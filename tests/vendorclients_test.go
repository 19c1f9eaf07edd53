//go:build linux

package tests

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/fakevendors"
	"github.com/hermbox/hermbox/internal/testing/testnet"
)

// A plugin and its fake could share a misreading of the protocol. The vendor's client cannot.
func TestVendorClientsAgreeWithTheFakes(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("vendorclients/node_modules"); err != nil {
		t.Skip("run `npm install` in tests/vendorclients")
	}
	if exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)").Run() != nil {
		t.Skip("the vendors' clients need Node.js 24 or later in PATH")
	}
	for name, start := range map[string]func(testing.TB) *fakevendors.Server{
		"daytona": func(t testing.TB) *fakevendors.Server { return fakevendors.NewDaytona(t).Server },
		"e2b":     func(t testing.TB) *fakevendors.Server { return fakevendors.NewE2B(t).Server },
		"sprites": func(t testing.TB) *fakevendors.Server { return fakevendors.NewSprites(t).Server },
		"vercel": func(t testing.TB) *fakevendors.Server {
			fake := fakevendors.NewVercel(t)
			fake.Fail("/cmd", fakevendors.Fault{Cut: 1000})
			return fake.Server
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// So that a client which calls its makers reaches nobody.
			testnet.Isolated(t, func(t *testing.T, _ *testnet.Network) { runVendorClient(t, name, start(t)) })
		})
	}
}

func runVendorClient(t *testing.T, name string, fake *fakevendors.Server) {
	node := exec.CommandContext(t.Context(), "node", name+".ts")
	node.Dir, node.Env = "vendorclients", []string{
		"HOME=" + t.TempDir(), "FAKE_URL=" + fake.URL, "FAKE_TOKEN=" + fakevendors.Token,
		"FAKE_TEAM=" + fakevendors.VercelTeam, "FAKE_PROJECT=" + fakevendors.VercelProject,
	}
	output, err := node.CombinedOutput()
	if requests := fake.Requests(); err != nil || len(requests) == 0 || len(fake.Names()) > 0 {
		t.Errorf("%v, leaving %q\n%s\n%s", err, fake.Names(), output, strings.Join(requests, "\n"))
	}
}
