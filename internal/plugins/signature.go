package plugins

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"aead.dev/minisign"

	"github.com/hermbox/hermbox/abi"
)

// keyField carries the public key in a signature's comment. It proves nobody's identity,
// but lets an update be held to the key that signed the installed version.
const keyField = "key:"

// A Signer is who signed a plugin.
type Signer struct {
	// ID is the key's number as minisign shows it. Anybody can claim any number.
	ID string `json:"id"`
	// Key is the public key that the signature was checked with. It is empty if none was at hand.
	Key string `json:"key"`
	// Trusted says that Key is one of plugins.trusted_keys.
	Trusted bool `json:"trusted"`
}

func (s *Signer) key() string {
	if s == nil {
		return ""
	}
	return s.Key
}

func parseKey(text string) (key minisign.PublicKey, err error) {
	if key.UnmarshalText(normalizeText([]byte(text))) != nil {
		return key, abi.Errorf(abi.Invalid, "%.20q is not a minisign public key", text).
			WithHint("use the last line of the .pub file, which starts with RW")
	}
	return key, nil
}

// Signer checks the signature with the key that it carries, which says nothing of whose
// key that is. It returns nil for a plugin that is not signed.
func (f *File) Signer() (*Signer, error) { return f.signer(nil) }

// signer checks the signature, if there is one, with the first of the keys that fits it,
// or else with the key that it carries.
func (f *File) signer(trusted []string, others ...string) (*Signer, error) {
	if len(f.signature) == 0 {
		return nil, nil
	}
	var signature minisign.Signature
	if signature.UnmarshalText(f.signature) != nil {
		return nil, abi.Errorf(abi.Invalid, "the signature of %s is not in minisign's format", f.manifest.Name).
			WithHint("fetch it again, or make it with `hermbox plugins sign`")
	}
	_, carried, _ := strings.Cut(signature.TrustedComment, keyField)
	signer := &Signer{ID: fmt.Sprintf("%016X", signature.KeyID)}
	var mismatch error
	for i, text := range slices.Concat(trusted, others, []string{carried}) {
		key, err := parseKey(text)
		if err != nil || key.ID() != signature.KeyID {
			continue
		}
		if minisign.Verify(key, f.module, f.signature) {
			signer.Key, signer.Trusted = key.String(), i < len(trusted)
			return signer, nil
		}
		mismatch = abi.Errorf(abi.Denied, "the signature of %s does not match its bytes", f.manifest.Name).
			WithHint("one of them changed after signing; fetch both again, or sign again")
	}
	if mismatch != nil {
		return nil, mismatch
	}
	return signer, nil
}

// GenerateKey writes a minisign secret key to path, and its public key beside it with the
// extension .pub. It replaces neither. An empty password leaves the key unencrypted.
func GenerateKey(path, password string) (publicKey string, _ error) {
	public, private, err := minisign.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	secretText, err := private.MarshalText()
	if password != "" {
		secretText, err = minisign.EncryptKey(password, private)
	}
	if err != nil {
		return "", err
	}
	publicText, err := public.MarshalText()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	if err := create(path, secretText, 0o600); err != nil {
		return "", err
	}
	if err := create(strings.TrimSuffix(path, ".key")+".pub", publicText, 0o644); err != nil {
		os.Remove(path)
		return "", err
	}
	return public.String(), nil
}

func create(path string, line []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, os.ErrExist) {
		return abi.Errorf(abi.Invalid, "%s exists already", path).
			WithHint("sign with that key, or name another file with --key")
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%s\n", bytes.TrimSpace(line))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		os.Remove(path)
	}
	return err
}

// Sign returns a minisign signature of f. password is called if the key is encrypted.
func Sign(f *File, keyPath string, password func() (string, error)) ([]byte, error) {
	private, err := readSecretKey(keyPath, password)
	if err != nil {
		return nil, err
	}
	hashed := minisign.NewReader(bytes.NewReader(f.module))
	if _, err := io.Copy(io.Discard, hashed); err != nil {
		return nil, err
	}
	comment := fmt.Sprintf("plugin:%s %s%s", f.manifest.Name, keyField, private.Public())
	signature := hashed.SignWithComments(private, comment, "signature of a hermbox plugin")
	return append(bytes.TrimSpace(signature), '\n'), nil
}

func readSecretKey(path string, password func() (string, error)) (key minisign.PrivateKey, _ error) {
	text, err := readFile(path, MaxSignatureSize)
	if err != nil {
		return key, abi.AsError(err).WithHint("make a key with `hermbox plugins keygen`, or name one with --key")
	}
	if text = normalizeText(text); !minisign.IsEncrypted(text) {
		if key.UnmarshalText(text) != nil {
			return key, abi.Errorf(abi.Invalid, "%s is not a minisign secret key", path).
				WithHint("make one with `hermbox plugins keygen`")
		}
		return key, nil
	}
	secret, err := password()
	if err != nil {
		return key, err
	}
	if key, err = minisign.DecryptKey(secret, text); err != nil {
		return key, abi.Errorf(abi.Denied, "the password does not open %s", path).WithHint("try again")
	}
	return key, nil
}
