package ssh

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // the file's format prescribes it
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/hermbox/hermbox/internal/textfile"
)

const (
	markerAuthority = "@cert-authority"
	markerRevoked   = "@revoked"
)

// A knownHost is one line of a known_hosts file. The knownhosts package does not read these,
// since it fails on a line that ssh skips, and does not let * match a port.
type knownHost struct {
	marker, hosts string
	key           ssh.PublicKey
	file          string
	line          int
}

// readKnownHosts skips missing files and, as ssh does, lines that it cannot read.
func readKnownHosts(files []string) (known []knownHost, _ error) {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		// With a byte-order mark, the first host would pass for a new one. Lines are decoded one
		// by one, since those that hermbox appends are UTF-8 even in a file that began as UTF-16.
		for i, line := range bytes.Split(text, []byte("\n")) {
			if entry, ok := parseKnownHost(string(textfile.Decode(line))); ok {
				entry.file, entry.line = file, i+1
				known = append(known, entry)
			}
		}
	}
	return known, nil
}

func parseKnownHost(line string) (entry knownHost, ok bool) {
	fields := strings.Fields(line)
	if len(fields) > 0 && fields[0][0] == '@' {
		entry.marker, fields = fields[0], fields[1:]
	}
	if len(fields) < 3 || fields[0][0] == '#' {
		return entry, false
	}
	blob, err := base64.StdEncoding.DecodeString(fields[2])
	if err != nil {
		return entry, false
	}
	entry.hosts = fields[0]
	entry.key, err = ssh.ParsePublicKey(blob)
	return entry, err == nil
}

// matches takes a host's name, which for a port other than 22 is [HOST]:PORT.
func (k knownHost) matches(name string) bool {
	if hashed, ok := strings.CutPrefix(k.hosts, "|1|"); ok {
		encodedSalt, want, _ := strings.Cut(hashed, "|")
		salt, err := base64.StdEncoding.DecodeString(encodedSalt)
		hash := hmac.New(sha1.New, salt)
		fmt.Fprint(hash, name)
		return err == nil && base64.StdEncoding.EncodeToString(hash.Sum(nil)) == want
	}
	matched := false
	for pattern := range strings.SplitSeq(strings.ToLower(k.hosts), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if matchesPattern(pattern, name) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

var literalBrackets = strings.NewReplacer(`\`, `\\`, `[`, `\[`)

// matchesPattern treats only * and ? as special.
func matchesPattern(pattern, name string) bool {
	matched, _ := path.Match(literalBrackets.Replace(pattern), name) // such a pattern is well formed
	return matched
}

func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if text, _ := os.ReadFile(path); len(text) > 0 && text[len(text)-1] != '\n' { // it may not exist yet
		line = "\n" + line
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}
