// Package kept stores, for one sandbox, the fields of a service's reply that the host adds to
// later requests of a plugin. They are encrypted with the credential that obtained them, so
// the file is of no use to anybody who could not have asked the service.
package kept

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/internal/statefile"
)

const (
	fileName = "kept.json"
	format   = 1
)

// Fields are what is kept of one reply.
type Fields struct {
	// Origin is the URL of the service that gave the reply.
	Origin string `json:"origin"`
	// Values fill the placeholders of a manifest's headers.
	Values map[string]string `json:"values"`
	// Secrets are all that the reply had, whether or not they are sent anywhere.
	Secrets []string `json:"secrets"`
}

type record struct {
	Encrypted []byte `json:"encrypted"`
}

// Save replaces what is kept in a sandbox's directory. It never makes that directory, which
// a call that outlasts its sandbox would otherwise bring back.
func Save(dir, credential string, fields Fields) error {
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	aead, err := newAEAD(credential)
	if err != nil {
		return err
	}
	plain, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return statefile.Save(filepath.Join(dir, fileName), format, record{aead.Seal(nil, nil, plain, nil)})
}

// Load returns what is kept in a sandbox's directory. A file that is missing, damaged or
// another credential's gives nothing, and the service has to be asked again.
func Load(dir, credential string) Fields {
	if dir == "" {
		return Fields{}
	}
	stored, err := statefile.Load[record](filepath.Join(dir, fileName), format)
	if err != nil {
		return Fields{}
	}
	aead, err := newAEAD(credential)
	if err != nil {
		return Fields{}
	}
	plain, err := aead.Open(nil, nil, stored.Encrypted, nil)
	if err != nil {
		return Fields{}
	}
	var fields Fields
	if err := json.Unmarshal(plain, &fields); err != nil {
		return Fields{}
	}
	return fields
}

func newAEAD(credential string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, []byte(strings.TrimSpace(credential)), nil, "hermbox kept fields", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
