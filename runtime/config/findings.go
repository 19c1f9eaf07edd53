package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/config/internal/textfile"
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
	path := filepath.Join(d.profile, envName)
	for name := range valuesOf(d.profileEnv) {
		if d.catalog.isCredential(name) && textfile.ReadableByAll(path) {
			d.report(Warn, "profile", "%s holds credentials and its mode lets every user read it; run chmod 600 on it", path)
			break
		}
	}
}

func (d *diagnosis) checkManaged() {
	const label = "managed scope"
	m := d.Managed()
	if m.Dir == "" {
		d.report(OK, label, "none")
		return
	}
	strictness := "not enforced"
	if m.Enforce {
		strictness = "enforced"
	}
	d.report(OK, label, "%s: %s, %s, %s", m.Dir, count(len(m.Keys), "pinned key"), count(len(m.Variables), "pinned variable"), strictness)
	if len(m.Files) == 0 && d.managed.fault == nil {
		d.report(Warn, label, "%s holds no policy; it belongs in %s or %s", m.Dir, configName, envName)
	}
	for _, path := range append([]string{m.Dir}, m.Files...) {
		if textfile.WritableByUsers(path) {
			d.report(Warn, label, "%s is writable by ordinary users; let only root own and write it", path)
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
	backend := d.String(keyBackend)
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
			d.report(Warn, "overruled", "%s", s.describeLoss(o))
		}
		if s.winner().variable == "" && strings.Contains(fmt.Sprint(s.value()), "${") {
			d.report(Warn, "unset variable", "%s: %s holds a ${...} that names no variable, so it is taken literally", s.winner().origin, name)
		}
	}
}

func (d *diagnosis) checkUnapplied() {
	var set, pinned []string
	for _, name := range d.names {
		s := d.settings[name]
		switch {
		case s.applied() || s.winner().layer == layerDefault:
		case s.pinned():
			pinned = append(pinned, name)
		case s.key != nil || isShared(sectionOf(name)):
			set = append(set, name)
		}
	}
	if len(pinned) > 0 {
		d.report(Warn, "not applied", "pinned, but not applied by hermbox: %s", strings.Join(pinned, ", "))
	}
	if len(set) > 0 {
		d.report(Warn, "not applied", "set, but not applied by hermbox: %s", strings.Join(set, ", "))
	}
}

func (d *diagnosis) checkPins() {
	if d.settings[keyBackend].pinned() {
		d.checkPin(keyBackend, d.catalog.widening(d.String(keyBackend)))
	}
	if d.settings[keyMode].pinned() && d.String(keyMode) != "off" {
		d.checkPin(keyMode, []string{keyAllowlist, keyAllowFlag})
	}
}

func (d *diagnosis) checkPin(name string, undoers []string) {
	free := slices.DeleteFunc(undoers, func(key string) bool { return d.settings[key].pinned() })
	if len(free) > 0 {
		d.report(Warn, "weak pin", "%s is pinned to %s, but users can undo that through %s; pin each of them too",
			name, d.String(name), strings.Join(free, ", "))
	}
}

// widening returns the keys that open a backend's sandbox to the host.
func (c *catalog) widening(backend string) []string {
	var names []string
	if backend == "docker" {
		names = []string{"terminal.docker_volumes", "terminal.docker_extra_args", "terminal.docker_mount_cwd_to_workspace"}
	}
	for _, key := range c.applied {
		ending := key.Name[strings.LastIndexByte(key.Name, '_')+1:]
		// A map cannot be pinned whole, so it would be a warning with no remedy.
		if slices.Contains(key.owners, backend) && key.Type != Map && slices.Contains([]string{"read", "write", "network", "env"}, ending) {
			names = append(names, key.Name)
		}
	}
	return names
}
