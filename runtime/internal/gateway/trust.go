package gateway

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // Java's format has it
	"crypto/sha256"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/uplink"
)

// A Seed is a sandbox's own secret, from which its stand-ins and its authority's key come. It is kept where
// commands cannot read it.
type Seed []byte

// LoadSeed makes the seed if the sandbox has none.
func LoadSeed(sandboxDir string) (Seed, error) {
	file := filepath.Join(uplink.Dir(sandboxDir), "seed")
	seed, err := os.ReadFile(file)
	if !errors.Is(err, fs.ErrNotExist) {
		return seed, err
	}
	fresh := rand.Text()
	draft := fmt.Sprint(file, ".", rand.Text())
	if err := statefile.Write(draft, []byte(fresh)); err != nil {
		return nil, err
	}
	defer os.Remove(draft)
	if err := os.Link(draft, file); err != nil && !errors.Is(err, fs.ErrExist) { // the first one wins
		return nil, err
	}
	return os.ReadFile(file)
}

// AuthorityKey returns the key for [Request].
func (s Seed) AuthorityKey() []byte {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte("authority"))
	key := mac.Sum(nil)
	key[0] &= 0x7f // below the order of the curve
	return key
}

// The files in [uplink.TrustDir].
const (
	bundleName    = "bundle.pem"
	javaStoreName = "cacerts"
)

// bundleVariables each name a file of certificates for some program.
const bundleVariables = `SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS
	npm_config_cafile CARGO_HTTP_CAINFO AWS_CA_BUNDLE DENO_CERT GRPC_DEFAULT_SSL_ROOTS_FILE_PATH NIX_SSL_CERT_FILE
	CONDA_SSL_VERIFY`

// TrustVariables returns what has programs use the files of [WriteTrust], which they see in dir. The JVM
// takes options instead.
func TrustVariables(dir string) (env []string, javaOptions string) {
	for name := range strings.FieldsSeq(bundleVariables) {
		env = append(env, name+"="+path.Join(dir, bundleName))
	}
	javaOptions = "-Djavax.net.ssl.trustStore=" + path.Join(dir, javaStoreName)
	if strings.ContainsAny(javaOptions, " \t'") {
		javaOptions = `"` + javaOptions + `"`
	}
	return env, javaOptions
}

// WriteTrust gives a sandbox the certificates that the user trusts, and its own authority's for the hosts
// that have a credential. It writes nothing while those stay the same.
func WriteTrust(sandboxDir string, request Request, getenv func(string) string) error {
	// What the user has given one program must not be lost when its variable is replaced.
	sources := request.Outbound.RootSources()
	for name := range strings.FieldsSeq(bundleVariables) {
		if file := getenv(name); file != "" {
			sources = append(sources, file)
		}
	}
	hosts := egress.Rules{Credentials: request.Rules.Credentials}.All()
	inputs := fmt.Appendln(nil, hosts, sha256.Sum256(request.AuthorityKey), stampOf(sources))
	inputsFile := filepath.Join(uplink.Dir(sandboxDir), "trust-inputs")
	if last, _ := os.ReadFile(inputsFile); bytes.Equal(last, inputs) { // there is none at first
		return nil
	}

	certificates := certificatesIn(egress.ReadRoots(sources))
	if len(hosts) > 0 {
		a, err := newAuthority(request.AuthorityKey)
		if err != nil {
			return err
		}
		own, err := a.certificate(hosts)
		if err != nil {
			return err
		}
		certificates = append(certificates, own)
	}
	var bundle []byte
	for _, der := range certificates {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	for name, content := range map[string][]byte{bundleName: bundle, javaStoreName: javaStore(certificates)} {
		if err := writePublic(sandboxDir, name, content); err != nil {
			return err
		}
	}
	return statefile.Write(inputsFile, inputs)
}

// writePublic replaces a file that any user of a container may read.
func writePublic(sandboxDir, name string, content []byte) error {
	draft := filepath.Join(uplink.Dir(sandboxDir), name+"."+rand.Text())
	if err := statefile.Write(draft, content); err != nil {
		return err
	}
	defer os.Remove(draft)
	dir := uplink.TrustDir(sandboxDir)
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(draft, 0o644)); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(dir, name))
}

// stampOf changes when files or folders of certificates do.
func stampOf(sources []string) (stamp string) {
	for _, source := range sources {
		stamp += source
		if info, err := os.Stat(source); err == nil {
			stamp += fmt.Sprint(" ", info.Size(), info.ModTime().UnixNano(), " ")
		}
	}
	return stamp
}

// certificatesIn returns each once, and nothing else: the user's file may hold a key too.
func certificatesIn(text []byte) (certificates [][]byte) {
	seen := map[string]bool{}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
			seen[string(block.Bytes)] = true
			certificates = append(certificates, block.Bytes)
		}
	}
	return certificates
}

// javaStore returns a key store in the JKS format, which every JVM reads without a password.
func javaStore(certificates [][]byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	number := binary.BigEndian.AppendUint32
	text := func(store []byte, s string) []byte {
		return append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...)
	}
	store := number(number(number(nil, magic), version), uint32(len(certificates)))
	for i, der := range certificates {
		store = text(number(store, trustedCertificate), fmt.Sprint("certificate-", i))
		store = binary.BigEndian.AppendUint64(store, 0) // when it was added
		store = append(number(text(store, "X.509"), uint32(len(der))), der...)
	}
	// The checksum covers the customary password in UTF-16, and a fixed phrase.
	sum := sha1.Sum(append([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), store...)) //nolint:gosec
	return append(store, sum[:]...)
}
