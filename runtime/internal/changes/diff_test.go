package changes

import (
	"strings"
	"testing"

	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

func TestADiffIsMasked(t *testing.T) {
	t.Parallel()
	const header = "--- a/file\n+++ b/file\n@@ -1 +1 @@\n"
	known := secrets.New(nil, secrets.Rules{Secrets: []string{"known-k3Vq9xT2mW7z", "first-Hs83kd\nsecond-Pq91zx"}})
	for lines, hidden := range map[string]string{
		"+url: x/known-k3Vq9xT2mW7z\n":                                                    "k3Vq9",
		"-DB_PASSWORD=replaced-Zq27Lm4X\n":                                                "Zq27",
		"+first-Hs83kd\n+second-Pq91zx\n":                                                 "Hs83",
		"------BEGIN RSA PRIVATE KEY-----\n-MIIEow\n------END RSA PRIVATE KEY-----\n":     "MIIEow",
		`+"key": "-----BEGIN PRIVATE KEY-----\nMIIEvg\n-----END PRIVATE KEY-----"` + "\n": "MIIEvg",
	} {
		if got := maskDiff(known, header+lines); strings.Contains(got, hidden) || !strings.Contains(got, "+++ b/file") {
			t.Errorf("got %s", got)
		}
	}
	if plain := header + "-port = 1\n+port = 2\n \n"; maskDiff(known, plain) != plain {
		t.Errorf("got %s", maskDiff(known, plain))
	}
}
