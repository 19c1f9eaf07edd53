package ssh

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestARecordedHostIsFoundWhateverTheFilesEncoding(t *testing.T) {
	key, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		t.Fatal(err)
	}
	for _, start := range []string{"", "\ufeff", "\xff\xfe#\x00\n\x00"} {
		file := filepath.Join(t.TempDir(), "known_hosts")
		if err := os.WriteFile(file, []byte(start), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := appendLine(file, "box "+string(ssh.MarshalAuthorizedKey(key))); err != nil {
			t.Fatal(err)
		}
		if known, err := readKnownHosts([]string{file}); err != nil || len(known) != 1 || !known[0].matches("box") {
			t.Errorf("after %q: got %v, %v", start, known, err)
		}
	}
}
