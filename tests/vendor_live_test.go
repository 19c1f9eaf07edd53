//go:build linux && live

package tests

import (
	"context"
	"os"
	"strings"
	"testing"
)

// These create real sandboxes, which cost money, and delete them at the end.
func TestLive(t *testing.T) {
	for backend, credential := range map[string]string{
		"daytona": "DAYTONA_API_KEY", "e2b": "E2B_API_KEY", "vercel_sandbox": "VERCEL_TOKEN", "sprites": "SPRITES_TOKEN",
	} {
		t.Run(backend, func(t *testing.T) {
			if os.Getenv(credential) == "" {
				t.Skip(credential + " is not set")
			}
			c := newCloud(t, backend, credential, nil)
			vendor, _, _ := strings.Cut(credential, "_")
			for _, entry := range os.Environ() {
				for _, prefix := range []string{vendor + "_", "TERMINAL_" + vendor + "_", "HTTPS_PROXY=", "NO_PROXY=", "SSL_CERT_FILE="} {
					if strings.HasPrefix(entry, prefix) {
						c.export(entry)
					}
				}
			}
			rt := c.rt()
			t.Cleanup(func() {
				for _, sandbox := range must(rt.Sandboxes()) {
					if err := rt.RemoveSandbox(context.Background(), sandbox.ID, false); err != nil {
						t.Errorf("delete %s at the vendor: %v", sandbox.ID, err)
					}
				}
			})
			if check := c.health(); !check.OK {
				t.Fatal(check.Detail)
			}
			c.checkPersistence()
			c.checkFiles()
			conform(t, rt, backend)
		})
	}
}
