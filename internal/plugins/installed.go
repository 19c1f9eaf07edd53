package plugins

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/internal/wasm"
)

// An Installed plugin is what a store has on record, which is enough to list and
// configure it without opening its file.
type Installed struct {
	Manifest abi.Manifest `json:"manifest"`
	FileName string       `json:"file"`
	// ManifestBeside marks a module that was copied into place with its plugin.yaml. The plugin is
	// then the two packed together, as an install would pack them.
	ManifestBeside bool `json:"manifest_beside,omitempty"`
	// SHA256 is empty for a file that was copied into place and never enabled.
	SHA256 string `json:"sha256"`
	Source string `json:"source,omitempty"`
	// ByDigest says that the user asked for these very bytes, so an update needs a digest too.
	ByDigest  bool   `json:"by_digest,omitempty"`
	Signature string `json:"signature,omitempty"`
	// Signer is the public key that Signature was checked with, if any.
	Signer string `json:"signer,omitempty"`
	// Grant is nil while the plugin is disabled.
	Grant *Grant `json:"grant,omitempty"`
	// FormerCredentials are those of a grant that has ended. They stay withheld from commands.
	FormerCredentials []string `json:"former_credentials,omitempty"`

	Path string `json:"-"`
	// Managed marks the administrator's plugin. Overrides is then the user's of the same name, if any.
	Managed   bool       `json:"-"`
	Overrides *Installed `json:"-"`
	// Fault says why the plugin can be neither configured nor run. Manifest then may
	// hold no more than the name.
	Fault error `json:"-"`
	// suspended says why a managed plugin may not run, although it can be configured.
	suspended error
}

// A Grant is the user's consent to one record: to its digest and signer, and to the
// flags, origins, routes, credentials and templates of its manifest.
type Grant struct {
	Time time.Time `json:"time"`
	// SkipGuards lets dangerous commands run without approval.
	SkipGuards bool `json:"skip_container_guards"`
	// Credentials are the variables that may be sent, and Programs those that may be run.
	Credentials []string `json:"credentials,omitempty"`
	Programs    []string `json:"programs,omitempty"`
	// UserSettings are those of a managed plugin's settings that users may set, although the grant covers them.
	UserSettings []string `json:"user_settings,omitempty"`
}

// Files returns the paths that the plugin is read from.
func (i *Installed) Files() []string {
	if i.ManifestBeside {
		return []string{i.Path, i.manifestPath()}
	}
	return []string{i.Path}
}

func (i *Installed) manifestPath() string { return filepath.Join(filepath.Dir(i.Path), ManifestFile) }

// hint returns the step that the user can take: their own, or asking the administrator to take one.
func (i *Installed) hint(own, administrators string) string {
	if i.Managed {
		return "ask your administrator to " + administrators
	}
	return own
}

// restoreManaged is what mends a managed plugin.
const restoreManaged = "finish copying the managed directory, or to install the plugin again with --managed"

// errDamaged does not wrap its cause: a caller that reads a file in a sandbox would take
// fs.ErrNotExist for that file's.
func (i *Installed) errDamaged(cause error) error {
	own := fmt.Sprintf("install it again, or run `hermbox plugins remove %s`", i.Manifest.Name)
	return abi.Errorf(abi.NotConfigured, "the %s is damaged: %v", i.title(), cause).
		WithHint("%s", i.hint(own, restoreManaged))
}

func (i *Installed) errChanged() error {
	what, update := i.Path+" is not the file", "hermbox plugins update "+i.Manifest.Name
	if i.ManifestBeside {
		what = fmt.Sprintf("%s and its %s are not the files", i.Path, ManifestFile)
		update = shellword.Join([]string{"hermbox", "plugins", "update", i.Manifest.Name, filepath.Dir(i.Path)})
	} else if i.Source == "" {
		update += " SOURCE"
	}
	return abi.Errorf(abi.Denied, "the %s has changed since it was installed: %s on record", i.title(), what).
		WithHint("%s", i.hint("find out what changed it, then install it again with `"+update+"`", restoreManaged))
}

func (i *Installed) title() string {
	if i.Managed {
		return "managed plugin " + i.Manifest.Name
	}
	return "plugin " + i.Manifest.Name
}

// Check says why the plugin may not run, as far as that can be told without reading it.
func (i *Installed) Check(pins Pins) error {
	if err := cmp.Or(i.suspended, i.Fault); err != nil {
		return err
	}
	if err := pins.of(i).checkListed(i.Manifest, i.SHA256); err != nil && i.SHA256 != "" {
		return err
	}
	if i.Grant == nil {
		enable := "run `hermbox plugins enable " + i.Manifest.Name
		return abi.Errorf(abi.NotConfigured, "the %s is installed but not enabled", i.title()).
			WithHint("%s", i.hint(enable+"`", enable+" --managed`"))
	}
	return nil
}

// Load returns the plugin's bytes, provided that they are the ones that were granted and
// that the pins admit them.
func (i *Installed) Load(pins Pins) ([]byte, error) {
	if err := i.Check(pins); err != nil {
		return nil, err
	}
	f, err := i.Open()
	if err != nil {
		return nil, err
	}
	// The digest covers the signature that was checked at install; only the pins can have moved.
	if pins = pins.of(i); pins.trusted.set {
		if _, err := pins.admit(f); err != nil {
			return nil, err
		}
	}
	return f.module, nil
}

// Open reads the plugin, enabled or not. It refuses a file that is not the one on record.
func (i *Installed) Open() (*File, error) {
	if i.SHA256 == "" {
		return read(i.Path, i.Path, i.ManifestBeside)
	}
	module, err := readFile(i.Path, MaxSize)
	if err != nil {
		return nil, i.errDamaged(err)
	}
	if i.ManifestBeside {
		text, err := readManifest(i.manifestPath())
		if err != nil {
			return nil, i.errDamaged(err)
		}
		if module, err = wasm.Pack(module, text); err != nil {
			return nil, i.errChanged()
		}
	}
	f, err := Parse(i.Source, module, []byte(i.Signature))
	if err != nil && digestOf(module) == i.SHA256 {
		return nil, err // an earlier hermbox accepted it
	}
	if err != nil || f.digest != i.SHA256 || !sameJSON(f.manifest, i.Manifest) {
		return nil, i.errChanged()
	}
	return f, nil
}

// holds reports whether f is this very plugin.
func (i *Installed) holds(f *File) bool {
	return i.SHA256 == f.digest || i.SHA256 == "" && f.source == i.Path
}

func sameJSON(a, b any) bool {
	textA, errA := json.Marshal(a)
	textB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(textA, textB)
}

// Same reports whether two records are alike in all that they hold. A suspended one is like no other.
func (i *Installed) Same(other *Installed) bool {
	if i == nil || other == nil {
		return i == other
	}
	return sameJSON(i, other) && i.Managed == other.Managed && i.suspended == nil && other.suspended == nil
}
