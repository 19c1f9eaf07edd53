package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/textfile"
)

// Status grades a [Finding].
type Status string

// The grades.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Finding is one row of a diagnosis.
type Finding struct {
	Status Status `json:"status"`
	Label  string `json:"label"`
	Detail string `json:"detail"`
}

// note records a finding and returns its detail.
func (c *Config) note(status Status, label, format string, args ...any) string {
	detail := plaintext.Line(fmt.Sprintf(format, args...)) // a project chooses its file's path and names
	c.noted = append(c.noted, Finding{status, label, detail})
	return detail
}

// warn records a finding that is also shown on every run.
func (c *Config) warn(label, format string, args ...any) {
	c.warnings = append(c.warnings, c.note(Warn, label, format, args...))
}

// Findings diagnoses the configuration. It repeats the [Config.Warnings] about
// files, and has every reason that [Config.Usable] can give.
func (c *Config) Findings() []Finding {
	d := diagnosis{Config: c}
	d.checkProfile()
	d.checkManaged()
	d.findings = append(d.findings, c.noted...)
	d.checkValues()
	d.checkUnapplied()
	d.checkPins()
	return d.findings
}

type diagnosis struct {
	*Config
	findings []Finding
}

func (d *diagnosis) report(status Status, label, format string, args ...any) {
	d.findings = append(d.findings, Finding{status, label, fmt.Sprintf(format, args...)})
}

func (d *diagnosis) checkProfile() {
	d.report(OK, "profile", "%s", d.profile)
	sticky, _ := textfile.Read(filepath.Join(d.profile, "active_profile")).Text()
	if name := strings.TrimSpace(sticky); name != "" && name != defaultProfile && d.source.Profile == "" {
		d.report(Warn, "profile", "Hermes's active profile is %q, which hermbox uses only with --profile", name)
	}
	d.checkUnreadConfig(d.profile, d.configName)
	path := filepath.Join(d.profile, envName)
	for name := range valuesOf(d.profileEnv) {
		if d.catalog.isCredential(name) && textfile.ReadableByAll(path) {
			d.report(Warn, "profile", "%s holds credentials and its mode lets every user read it; run chmod 600 on it",
				path)
			break
		}
	}
}

// checkUnreadConfig names a file that looks like the configuration, beside the one that is.
func (d *diagnosis) checkUnreadConfig(dir, name string) {
	used, err := os.Stat(filepath.Join(dir, name))
	if err != nil {
		return
	}
	for _, other := range otherConfigNames {
		path := filepath.Join(dir, other)
		if info, err := os.Stat(path); err == nil && !os.SameFile(info, used) {
			d.report(Warn, "not applied", "%s is not read; move its settings to %s and remove it", path, name)
		}
	}
}

func (d *diagnosis) checkManaged() {
	m := d.Managed()
	if m.Dir == "" {
		d.report(OK, managedLabel, "none")
		return
	}
	strictness := "not enforced"
	if m.Enforce {
		strictness = "enforced"
	}
	d.report(OK, managedLabel, "%s: %s, %s, %s",
		m.Dir, count(len(m.Keys), "pinned key"), count(len(m.Variables), "pinned variable"), strictness)
	if !m.Enforce {
		d.report(Warn, managedLabel, "the policy is not enforced, so HERMES_MANAGED_DIR can replace it "+
			"and a broken file refuses no command; create %s", d.managed.path(enforceName))
	}
	if len(m.Files) == 0 && len(d.notices) == 0 {
		d.report(Warn, managedLabel, "%s holds no policy; it belongs in %s or %s", m.Dir, configName, envName)
	}
	d.checkUnreadConfig(m.Dir, configName)
	for _, path := range append([]string{m.Dir}, m.Files...) {
		if textfile.WritableByUsers(path) {
			d.report(Warn, managedLabel, "%s is writable by ordinary users; let only root own and write it", path)
		}
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func (d *diagnosis) checkValues() {
	backend := d.String(KeyBackend)
	for _, name := range d.names {
		s := d.settings[name]
		if err := s.problem(); err != nil {
			status := Warn
			if s.applied() && s.key.affects(backend) {
				status = Fail
			}
			d.report(status, "wrong value", "%v", err)
		}
		if !s.applied() {
			continue
		}
		for _, o := range s.overruled() {
			d.report(Warn, "overruled", "%s; remove the one that loses", s.describeLoss(o))
		}
		if s.winner().variable == "" && strings.Contains(fmt.Sprint(s.value()), "${") {
			d.report(Warn, "unset variable", "%s: %s holds a ${...} that names no variable, so it is taken literally; "+
				"set the variable", s.winner().origin, name)
		}
	}
}

func (d *diagnosis) checkUnapplied() {
	var set, pinned, forHermes []string
	for _, name := range d.names {
		s := d.settings[name]
		switch {
		case s.applied() || s.winner().layer == layerDefault:
		case s.pinned() && s.key == nil && (meantSection(sectionOf(name)) == "" || slices.Contains(hermesKeys, name)):
			forHermes = append(forHermes, name)
		case s.pinned():
			pinned = append(pinned, name)
		case s.key != nil || isShared(sectionOf(name)):
			set = append(set, name)
		}
	}
	const remedy = "remove those that Hermes does not need"
	if len(forHermes) > 0 {
		d.report(OK, "not applied", "pinned for Hermes alone: %s", strings.Join(forHermes, ", "))
	}
	if len(pinned) > 0 {
		d.report(Warn, "not applied", "pinned, but not applied by hermbox: %s; %s", strings.Join(pinned, ", "), remedy)
	}
	if len(set) > 0 {
		d.report(Warn, "not applied", "set, but not applied by hermbox: %s; %s", strings.Join(set, ", "), remedy)
	}
}
