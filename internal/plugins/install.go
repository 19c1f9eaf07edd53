package plugins

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// InstallOptions say what a plugin must be, and what an update of it may be granted.
type InstallOptions struct {
	// SHA256, if given, must be the plugin's digest.
	SHA256 string
	// Key, if given, is a minisign public key, or a file with one, that must have signed it.
	Key string
	// Consent is needed only to replace an enabled plugin with a wider one.
	Consent Consent
}

// Install compiles a plugin and stores it, disabled. It replaces one of the same name,
// whose grant it keeps if the new one is no wider, and otherwise asks for consent. The
// changes are nil for a first install. After any error the installed version stands.
func (m *Manager) Install(
	ctx context.Context, f *File, options InstallOptions,
) (installed *Installed, changes *Changes, err error) {
	want := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(options.SHA256)), "sha256:")
	if options.SHA256 != "" && want != f.digest {
		return nil, nil, abi.Errorf(abi.Denied, "the SHA-256 of %s is %s, not %.70s", f.source, f.digest, want).
			WithHint("check the digest with the plugin's author; nothing was installed")
	}
	if options.Key != "" {
		if options.Key, err = readPublicKey(options.Key); err != nil {
			return nil, nil, err
		}
	}
	err = retryOnConflict(func() (err error) {
		installed, changes, err = m.install(ctx, f, options)
		return err
	})
	return installed, changes, err
}

func readPublicKey(keyOrPath string) (string, error) {
	if key, err := parseKey(keyOrPath); err == nil {
		return key.String(), nil
	}
	text, err := readFile(keyOrPath, MaxSignatureSize)
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte(keyOrPath)
	} else if err != nil {
		return "", err
	}
	key, err := parseKey(string(text))
	if err != nil {
		// The file may be a secret key, given by mistake, so it is not quoted.
		return "", abi.Errorf(abi.Invalid, "--key is neither a minisign public key nor a file with one").
			WithHint("%s", abi.AsError(err).Hint)
	}
	return key.String(), nil
}

func (m *Manager) install(ctx context.Context, f *File, options InstallOptions) (*Installed, *Changes, error) {
	name := f.manifest.Name
	if err := m.checkNotManaged(name); err != nil {
		return nil, nil, err
	}
	seen := m.store.scan().find(name)
	record := &Installed{
		Manifest: f.manifest, FileName: name + ".wasm", SHA256: f.digest, Source: f.source,
		ByDigest: options.SHA256 != "", Signature: string(f.signature),
	}
	keys := []string{options.Key}
	if seen != nil {
		record.FileName, keys = seen.FileName, append(keys, seen.Signer)
		record.FormerCredentials = seen.FormerCredentials
		record.ByDigest = record.ByDigest || seen.ByDigest && seen.SHA256 == f.digest
	} else if err := m.store.checkFolderUnused(name); err != nil {
		if m.store.unrecorded(name) != nil {
			return nil, nil, errConflict
		}
		return nil, nil, err
	}
	signer, err := m.admit(f, keys...)
	if err != nil {
		return nil, nil, err
	}
	if record.Signer = signer.key(); options.Key != "" && record.Signer != options.Key {
		return nil, nil, abi.Errorf(abi.Denied, "the plugin %s is not signed by %s", name, options.Key).
			WithHint("check the key with the plugin's author; nothing was installed")
	}
	if err := m.host.Compile(ctx, f); err != nil {
		return nil, nil, errors.Join(ctx.Err(), errUnloadable(f, err))
	}

	action, reason := "install", ""
	var changes *Changes
	if seen != nil && m.fault(seen) == nil {
		action, changes = "update", compare(version{seen.Manifest, seen.Signer}, version{f.manifest, record.Signer})
		if seen.Grant != nil {
			if record.Grant, reason, err = m.carryOver(ctx, seen, f, signer, changes, options.Consent); err != nil {
				return nil, changes, err
			}
		}
	}
	put := func(ix index) error { return m.store.put(ix, record, f.module) }
	if copied := m.store.copiedAt(name, f.source); copied != nil {
		// Packing it would leave a plugin.yaml whose edits count for nothing. It gets no source, or
		// a bare update would accept whatever has changed the files.
		record.FileName, record.Path, record.ManifestBeside, record.Source = copied.FileName, copied.Path, true, ""
		record.Managed = copied.Managed
		put = func(ix index) error { return m.store.saveGrant(ix, record) }
	}
	return record, changes, m.commit(ctx, action, seen, record, reason, put)
}
