package plugins

import (
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/manifest"
)

// withheld returns the variables that a manifest would keep from commands.
func withheld(m abi.Manifest) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Flags.StripEnvKeys, manifest.Credentials(m)))))
}

// taken returns those of them that commands would otherwise inherit. Withholding one changes
// every other backend, so it needs the grant.
func taken(m abi.Manifest) []string { return slices.DeleteFunc(withheld(m), credential.IsName) }

// Withholds returns the variables that the plugin keeps from commands on every backend. No
// setting passes one of its credentials on.
//
// A plugin that may not run changes nothing for commands, except that its own credentials
// stay secret. setAside says that the runtime has a reason of its own not to run it.
// What the administrator has granted is withheld whether or not the plugin may run.
func (i *Installed) Withholds(pins Pins, setAside bool) (strip, credentials []string) {
	strip, credentials = i.withholds(pins, setAside)
	if i.Overrides != nil {
		moreStrip, moreCredentials := i.Overrides.withholds(pins, true)
		return slices.Concat(strip, moreStrip), slices.Concat(credentials, moreCredentials)
	}
	return strip, credentials
}

func (i *Installed) withholds(pins Pins, setAside bool) (strip, credentials []string) {
	credentials = manifest.Credentials(i.Manifest)
	// Without a record it may be that only the grant has yet to be copied.
	if i.Managed && (i.Grant != nil || i.SHA256 == "") {
		return i.Manifest.Flags.StripEnvKeys, credentials
	}
	own := slices.DeleteFunc(slices.Clone(credentials), func(name string) bool {
		return !credential.IsSecretName(name) || notNamedFor(i.Manifest.Name, name) != ""
	})
	// Most plugins ask for no more, and are spared the check, which may read their file.
	if len(own) == len(credentials) && len(taken(i.Manifest)) == 0 || !setAside && i.mayRun(pins) {
		return i.Manifest.Flags.StripEnvKeys, credentials
	}
	isOrdinary := func(name string) bool { return !credential.IsName(name) }
	strip = slices.DeleteFunc(slices.Clone(i.Manifest.Flags.StripEnvKeys), isOrdinary)
	strip = append(strip, i.FormerCredentials...)
	if i.Grant != nil {
		strip = append(strip, i.Grant.Credentials...)
	}
	return strip, own
}

func (i *Installed) mayRun(pins Pins) bool {
	if !pins.trusted.set {
		return i.Check(pins) == nil
	}
	_, err := i.Load(pins)
	return err == nil
}
