package plugins

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
)

// Consent is the user's part in a grant. The zero value consents to nothing.
type Consent struct {
	// Bind names variables that the plugin may have sent although they are not its own.
	Bind []string
	// Programs names those that it may run.
	Programs []string
	// KeepGuards turns down its request to skip approval.
	KeepGuards bool
	// UserSettings names settings of a managed plugin that users may set, although its grant covers them.
	UserSettings []string
	// Ask is shown the audit, with Changes for an update. Nil means no.
	Ask func(context.Context, *Report) (bool, error)
}

func (c Consent) ask(ctx context.Context, report *Report) (bool, error) {
	if c.Ask == nil {
		return false, nil
	}
	return c.Ask(ctx, report)
}

// Enable grants an installed plugin what its audit shows, in place of any earlier grant.
func (m *Manager) Enable(ctx context.Context, name string, consent Consent) error {
	return retryOnConflict(func() error {
		seen, err := m.FindOwn(name)
		if err != nil {
			return err
		}
		f, err := m.open(seen)
		if err != nil {
			return err
		}
		signer, err := m.admit(f, seen.Signer)
		if err != nil {
			return err
		}
		grant, err := m.grant(f.manifest, consent, Grant{})
		if err != nil {
			return err
		}
		if err := m.host.Compile(ctx, f); err != nil {
			return errUnloadable(f, err)
		}
		yes, err := consent.ask(ctx, m.report(f, signer, planned(seen, f, grant)))
		if err != nil {
			return err
		}
		if !yes {
			return abi.Errorf(abi.Denied, "%s was not enabled", f.manifest.Name).
				WithHint("to accept what the audit shows, run the command again with --yes")
		}
		record := *seen
		record.Manifest, record.SHA256, record.Grant = f.manifest, f.digest, grant
		record.Signature, record.Signer = string(f.signature), signer.key()
		return m.commit(ctx, "enable", seen, &record, grant.summary(), func(ix index) error {
			return m.store.saveGrant(ix, &record)
		})
	})
}

// planned returns the record of a plugin as it would be with a new file and grant.
func planned(old *Installed, f *File, grant *Grant) *Installed {
	return &Installed{Manifest: f.manifest, Source: f.source, Path: old.Path, Managed: old.Managed, Grant: grant}
}

// carryOver returns the grant for a new version of an enabled plugin, and the reason for it.
func (m *Manager) carryOver(
	ctx context.Context, old *Installed, f *File, signer *Signer, changes *Changes, consent Consent,
) (*Grant, string, error) {
	consent.KeepGuards = consent.KeepGuards || maySkipGuards(old.Manifest) && !old.Grant.SkipGuards
	grant, err := m.grant(f.manifest, consent, *old.Grant)
	if err != nil || len(changes.Wider) == 0 {
		return grant, "the grant was kept: the new version is no wider", err
	}
	report := m.report(f, signer, planned(old, f, grant))
	report.addChanges(changes, nil)
	yes, err := consent.ask(ctx, report)
	if err != nil {
		return nil, "", err
	}
	if !yes {
		return nil, "", abi.Errorf(abi.Denied, "%s %s asks for more than was granted, so %s stays",
			f.manifest.Name, f.manifest.Version, old.Manifest.Version).
			WithHint("to accept the difference, run the command again with --yes")
	}
	return grant, "widened: " + strings.Join(changes.Wider, "; "), nil
}

// Vet says why a plugin could not be installed and enabled with the given consent, short of
// compiling it. What its installed version has been granted need not be named again; the
// consent that it returns includes that.
func (m *Manager) Vet(f *File, consent Consent) (Consent, error) {
	var held Grant
	if seen, err := m.Find(f.manifest.Name); err == nil && seen.Grant != nil && seen.SHA256 == f.digest {
		held = *seen.Grant
	}
	grant, err := m.grant(f.manifest, consent, held)
	if err != nil {
		return consent, err
	}
	consent.Bind, consent.Programs = grant.Credentials, grant.Programs
	return consent, m.host.Fits(f.manifest)
}

// grant returns what a manifest would be granted. It needs the user to name each program, and
// each variable of another's, unless an earlier grant holds it: a plain yes is too easy to give by mistake.
func (m *Manager) grant(of abi.Manifest, consent Consent, held Grant) (*Grant, error) {
	grant := &Grant{
		Time:        time.Now().UTC(),
		SkipGuards:  maySkipGuards(of) && !consent.KeepGuards && !m.pins.KeepGuards(),
		Credentials: manifest.Credentials(of),
	}
	if process := of.Capabilities.Process; process != nil {
		grant.Programs = process.Programs
	}
	extra := slices.Concat(without(consent.Bind, grant.Credentials), without(consent.Programs, grant.Programs))
	if len(extra) > 0 {
		return nil, abi.Errorf(abi.Invalid, "the plugin %s does not ask for %.80q", of.Name, extra[0]).
			WithHint("`hermbox plugins audit` shows its credentials and programs")
	}
	for _, variable := range without(grant.Credentials, slices.Concat(consent.Bind, held.Credentials)) {
		if why := m.whyNotOwn(of.Name, variable); why != "" {
			return nil, abi.Errorf(abi.Denied, "the plugin %s claims the credential %s, which %s",
				of.Name, variable, why).
				WithHint("if `hermbox plugins audit` shows it going where it should, add --bind %s", variable)
		}
	}
	if missing := without(grant.Programs, slices.Concat(consent.Programs, held.Programs)); len(missing) > 0 {
		return nil, abi.Errorf(abi.Denied, "the plugin %s runs %s on this machine, with all of your rights",
			of.Name, strings.Join(missing, " or ")).
			WithHint("read its templates in `hermbox plugins audit`, then add --allow-program %s",
				strings.Join(missing, " --allow-program "))
	}
	var err error
	grant.UserSettings, err = userSettings(of, consent.UserSettings, held.UserSettings)
	return grant, err
}

func (g *Grant) summary() string {
	var parts []string
	if g.SkipGuards {
		parts = append(parts, skipGuards)
	}
	for _, name := range g.UserSettings {
		parts = append(parts, "users set "+name)
	}
	return strings.Join(slices.Concat(parts, g.Credentials, g.Programs), ", ")
}
