package plugins

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/wasm"
)

// A Report is all that a plugin can do, read without running it. Its JSON is stable: fields
// may be added, and no list is null.
type Report struct {
	Name        string        `json:"name"`
	Version     string        `json:"version"`
	DisplayName string        `json:"display_name"`
	Description string        `json:"description"`
	SHA256      string        `json:"sha256"`
	Bytes       int           `json:"bytes"`
	ABI         int           `json:"abi"`
	Transport   abi.Transport `json:"transport"`
	// Source is where it was fetched from, and Path where it is installed. Either may be empty.
	Source string `json:"source"`
	Path   string `json:"path"`
	// Managed marks a plugin that the administrator has installed for every user.
	Managed bool `json:"managed"`
	// Signer is nil for a plugin that is not signed.
	Signer *Signer `json:"signer"`
	// Flags are as declared. EffectiveFlags are as granted, or as enable would grant them.
	Flags          abi.Flags    `json:"flags"`
	EffectiveFlags abi.Flags    `json:"effective_flags"`
	Capabilities   Capabilities `json:"capabilities"`
	Settings       []Setting    `json:"settings"`
	// Setup holds its author's instructions for the operator.
	Setup []string `json:"setup"`
	// Can lists what it can do besides its capabilities, such as putting text in notices.
	Can []string `json:"can"`
	// Replies says how much it reads of what its service returns, and ReadsTokens that it reads some replies whole.
	Replies     []string `json:"replies"`
	ReadsTokens bool     `json:"reads_tokens"`
	// Receives lists the data that the plugin is sent.
	Receives []string `json:"receives"`
	// Imports are the functions that the module imports, each as module.name.
	Imports []string `json:"imports"`
	// Trapped are those of Imports that are linked to a function which ends the plugin's call.
	Trapped []string `json:"trapped_imports"`
	// Unused are the declared capabilities of which it imports no function.
	Unused  []string `json:"unused_capabilities"`
	Changes *Changes `json:"changes,omitempty"`
	// Findings come with the most severe first.
	Findings []Finding `json:"findings"`
}

// A Setting is one of a plugin's keys.
type Setting struct {
	Key string `json:"key"`
	abi.Setting
	// AdminOnly says that users cannot set it, because the grant of a managed plugin covers it.
	AdminOnly bool `json:"admin_only"`
}

// Capabilities are a manifest's, with its defaults resolved.
type Capabilities struct {
	HTTP      []Origin      `json:"http,omitempty"`
	WebSocket []Origin      `json:"websocket,omitempty"`
	Confined  *abi.Confined `json:"confined,omitempty"`
	Process   *Process      `json:"process,omitempty"`
}

// An Origin is a service that a plugin may call.
type Origin struct {
	abi.Origin
	// URL is where requests go by default. Setting is the key that can replace it, and
	// Configured the value that the profile gives that key, written at ConfiguredIn.
	URL          string `json:"url"`
	Setting      string `json:"setting,omitempty"`
	Configured   string `json:"configured,omitempty"`
	ConfiguredIn string `json:"configured_in,omitempty"`
}

// Process is what a plugin may run.
type Process struct {
	abi.Process
	// CommandLines are the templates as they read, with the first program.
	CommandLines map[string]string `json:"command_lines"`
	// Defaults fill the templates' placeholders unless the operator sets them.
	Defaults map[string]any `json:"defaults"`
}

// Audit reports on a plugin, and on how it differs from an earlier version if one is given.
func (m *Manager) Audit(f, earlier *File) *Report {
	installed, _ := m.Find(f.manifest.Name) // there may be none
	as := &Installed{Manifest: f.manifest, Source: f.source, Grant: &Grant{SkipGuards: true}}
	if installed != nil && installed.holds(f) {
		as = planned(installed, f, cmp.Or(installed.Grant, as.Grant))
		as.Source = installed.Source
	}
	report := m.audit(f, as, installed)
	if earlier == nil {
		return report
	}
	// Both are judged under one grant, so that only what the plugin changed makes a finding new.
	before := m.audit(earlier, &Installed{Manifest: earlier.manifest, Grant: as.Grant}, installed)
	changes := compare(version{earlier.manifest, before.Signer.key()}, version{f.manifest, report.Signer.key()})
	report.addChanges(changes, before.Findings)
	return report
}

// audit adds all that would keep a plugin from being installed in place of another, which may be nil.
func (m *Manager) audit(f *File, as, installed *Installed) *Report {
	var known string
	if installed != nil {
		known = installed.Signer
	}
	pins := m.pins.of(installed)
	signer, signatureErr := f.signer(pins.trusted.items, known)
	report := m.report(f, signer, as)
	report.addError(m.checkRoom(f.manifest))
	report.addError(signatureErr)
	report.addError(cmp.Or(pins.checkListed(f.manifest, f.digest), pins.checkSigner(f.manifest.Name, signer)))
	if err := wasm.CheckLinks(f.module, f.manifest.Capabilities); err != nil {
		report.addError(errUnloadable(f, err))
	}
	return report
}

// AuditBundled reports on a plugin that is part of the program, and so has neither a
// grant nor a signature. flags are those in effect for it.
func (m *Manager) AuditBundled(f *File, flags abi.Flags) *Report {
	report := m.examine(f, nil, flags.SkipContainerGuards)
	report.addError(m.pins.CheckCapabilities(f.manifest))
	return report
}

// report describes a third party's plugin as it is, or would be, on record.
func (m *Manager) report(f *File, signer *Signer, as *Installed) *Report {
	r := m.examine(f, signer, as.SkipsGuards(m.pins))
	r.Source, r.Path, r.Managed = as.Source, as.Path, as.Managed
	for _, name := range as.adminSettings() {
		i := slices.IndexFunc(r.Settings, func(s Setting) bool { return s.Key == f.manifest.Key(name) })
		r.Settings[i].AdminOnly = true
	}
	m.auditThirdParty(r)
	return r
}

func (m *Manager) examine(f *File, signer *Signer, skipsGuards bool) *Report {
	of := f.manifest
	of.Flags.StripEnvKeys = append([]string{}, of.Flags.StripEnvKeys...)
	r := &Report{
		Name: of.Name, Version: of.Version, DisplayName: of.DisplayName, Description: of.Description,
		SHA256: f.digest, Bytes: len(f.module), ABI: of.ABI, Transport: of.Transport,
		Signer: signer, Flags: of.Flags, EffectiveFlags: of.Flags,
		Capabilities: m.capabilities(of), Settings: settings(of), Setup: append([]string{}, of.Setup...),
		Can: abilities(of), Receives: receives(of),
		Imports: []string{}, Trapped: []string{}, Unused: []string{}, Findings: []Finding{},
	}
	r.Replies, r.ReadsTokens = replies(of)
	r.EffectiveFlags.SkipContainerGuards = skipsGuards
	r.EffectiveFlags.StripEnvKeys = append([]string{}, withheld(of)...)

	imports, err := wasm.Imports(f.module)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(imports))) {
		r.Imports = append(r.Imports, plaintext.Cut(name, 200))
		if wasm.Traps(name) {
			r.Trapped = append(r.Trapped, name)
		}
	}
	imported := func(f hostfuncs.Function) bool { return slices.Contains(imports, abi.HostModule+"."+f.Name) }
	for _, capability := range optionalCapabilities() {
		if err == nil && capability.DeclaredIn(of.Capabilities) &&
			!slices.ContainsFunc(capability.Functions, imported) {
			r.Unused = append(r.Unused, capability.Name)
		}
	}
	auditManifest(r, of)
	return r
}

func (m *Manager) capabilities(of abi.Manifest) Capabilities {
	c := Capabilities{Confined: of.Capabilities.Confined}
	for _, declared := range manifest.Origins(of) {
		origin := Origin{Origin: declared.Origin, URL: declared.URL}
		if declared.Setting != "" {
			origin.Setting = manifest.Key(of, declared.Setting)
			if value, ok := m.host.Config.Get(origin.Setting); ok && m.host.Config.Chosen(origin.Setting) {
				origin.Configured = plaintext.Cut(fmt.Sprint(value.Value), 500)
				origin.ConfiguredIn = value.Origin
			}
		}
		if declared.Capability == "http" {
			c.HTTP = append(c.HTTP, origin)
		} else {
			c.WebSocket = append(c.WebSocket, origin)
		}
	}
	if process := of.Capabilities.Process; process != nil {
		c.Process = &Process{
			Process:      *process,
			CommandLines: map[string]string{},
			Defaults:     manifest.TemplateDefaults(of),
		}
		for name, arguments := range process.Templates {
			c.Process.CommandLines[name] = commandLine(process.Programs[0], arguments)
		}
	}
	return c
}

func settings(m abi.Manifest) []Setting {
	all, declared := []Setting{}, manifest.Settings(m)
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		all = append(all, Setting{Key: m.Key(name), Setting: declared[name]})
	}
	return all
}
