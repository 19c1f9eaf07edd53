package plugins

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// An Installed plugin is what the profile has on record, which is enough to list and
// configure it without opening its file.
type Installed struct {
	Manifest abi.Manifest `json:"manifest"`
	FileName string       `json:"file"`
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
	// Fault says why the plugin can be neither configured nor run. Manifest then may
	// hold no more than the name.
	Fault error `json:"-"`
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
}

// Check says why the plugin may not run, as far as that can be told without reading it.
func (i *Installed) Check(pins Pins) error {
	if i.Fault != nil {
		return i.Fault
	}
	if err := pins.checkListed(i.Manifest, i.SHA256); err != nil && i.SHA256 != "" {
		return err
	}
	if i.Grant == nil {
		return abi.Errorf(abi.NotConfigured, "the plugin %s is installed but not enabled", i.Manifest.Name).
			WithHint("run `hermbox plugins enable %s`", i.Manifest.Name)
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
	if pins.trusted.set {
		if _, err := pins.admit(f); err != nil {
			return nil, err
		}
	}
	return f.module, nil
}

// Open reads the plugin, enabled or not. It refuses a file that is not the one on record.
func (i *Installed) Open() (*File, error) {
	if i.SHA256 == "" {
		return Read(i.Path)
	}
	name := i.Manifest.Name
	module, err := readFile(i.Path, MaxSize)
	if err != nil {
		// Not wrapped: a caller that reads a file in a sandbox would take fs.ErrNotExist for that file's.
		return nil, abi.Errorf(abi.NotConfigured, "the plugin %s is damaged: %v", name, err).
			WithHint("install it again, or run `hermbox plugins remove %s`", name)
	}
	f, err := Parse(i.Source, module, []byte(i.Signature))
	if err != nil && digestOf(module) == i.SHA256 {
		return nil, err // an earlier hermbox accepted it
	}
	if err != nil || f.digest != i.SHA256 || !sameJSON(f.manifest, i.Manifest) {
		return nil, abi.Errorf(abi.Denied,
			"the plugin %s has changed since it was installed: %s is not the file on record", name, i.Path).
			WithHint("find out what changed it, then install it again with `hermbox plugins update %s`", name)
	}
	return f, nil
}

func sameJSON(a, b any) bool {
	textA, errA := json.Marshal(a)
	textB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(textA, textB)
}

// Same reports whether two records are alike in all that they hold.
func (i *Installed) Same(other *Installed) bool { return sameJSON(i, other) }
