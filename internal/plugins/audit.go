package plugins

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	Description string        `json:"description"`
	SHA256      string        `json:"sha256"`
	Bytes       int           `json:"bytes"`
	ABI         int           `json:"abi"`
	Transport   abi.Transport `json:"transport"`
	// Signer is nil for a plugin that is not signed.
	Signer *Signer `json:"signer"`
	// Flags are as declared. EffectiveFlags are as granted, or as enable would grant them.
	Flags          abi.Flags    `json:"flags"`
	EffectiveFlags abi.Flags    `json:"effective_flags"`
	Capabilities   Capabilities `json:"capabilities"`
	// Receives lists the data that the plugin is sent.
	Receives []string `json:"receives"`
	// Imports are the functions that the module imports, each as module.name.
	Imports []string `json:"imports"`
	// Unused are the declared capabilities of which it imports no function.
	Unused  []string `json:"unused_capabilities"`
	Changes *Changes `json:"changes,omitempty"`
	// Findings come with the most severe first.
	Findings []Finding `json:"findings"`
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
	var known string
	skips := maySkipGuards(f.manifest) && !m.pins.KeepGuards()
	if installed, err := m.Find(f.manifest.Name); err == nil {
		known = installed.Signer
		if installed.SHA256 == f.digest && installed.Grant != nil {
			skips = installed.SkipsGuards(m.pins)
		}
	}
	signer, signatureErr := f.signer(m.pins.trusted.items, known)
	report := m.report(f, signer, skips)
	report.addError(m.host.Fits(f.manifest))
	report.addError(signatureErr)
	report.addError(cmp.Or(m.pins.checkListed(f.manifest, f.digest), m.pins.checkSigner(f.manifest.Name, signer)))
	if err := wasm.CheckLinks(f.module, f.manifest.Capabilities); err != nil {
		report.addError(errUnloadable(f, err))
	}
	if earlier != nil {
		before, _ := earlier.signer(m.pins.trusted.items, known) // a false signature binds nobody
		report.addChanges(compare(version{earlier.manifest, before.key()}, version{f.manifest, signer.key()}))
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

func (m *Manager) report(f *File, signer *Signer, skipsGuards bool) *Report {
	r := m.examine(f, signer, skipsGuards)
	m.auditThirdParty(r)
	return r
}

func (m *Manager) examine(f *File, signer *Signer, skipsGuards bool) *Report {
	of := f.manifest
	of.Flags.StripEnvKeys = append([]string{}, of.Flags.StripEnvKeys...)
	r := &Report{
		Name: of.Name, Version: of.Version, Description: of.Description, SHA256: f.digest, Bytes: len(f.module),
		ABI: of.ABI, Transport: of.Transport, Signer: signer, Flags: of.Flags, EffectiveFlags: of.Flags,
		Capabilities: m.capabilities(of), Receives: receives(of),
		Imports: []string{}, Unused: []string{}, Findings: []Finding{},
	}
	r.EffectiveFlags.SkipContainerGuards = skipsGuards
	r.EffectiveFlags.StripEnvKeys = append([]string{}, withheld(of)...)

	imports, err := wasm.Imports(f.module)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(imports))) {
		r.Imports = append(r.Imports, plaintext.Cut(name, 200))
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
			if value, ok := m.host.Config.Get(origin.Setting); ok && value.Origin != "default" {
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

func receives(m abi.Manifest) []string {
	data := []string{"the sandbox's id, and whether it is persistent"}
	if len(m.Settings) > 0 {
		var keys []string
		for _, name := range slices.Sorted(maps.Keys(m.Settings)) {
			key := m.Key(name)
			if variable := m.Settings[name].Env; variable != "" {
				key += " (or $" + variable + ")"
			}
			keys = append(keys, key)
		}
		data = append(data, "the values of "+strings.Join(keys, ", "))
	}
	if m.Flags.IsContainer {
		data = append(data, "the limits on processors, memory and disk")
	}
	switch {
	case m.Capabilities.Confined != nil:
		return append(data, "each command's exit code, but neither its text nor its output")
	case m.Capabilities.Process != nil:
		return append(data, "each command's exit code, but neither its text nor its output",
			"the output of templates that run no command")
	}
	data = append(data,
		"every command, with its input, its output and the session's directory and variables",
		"variables in terminal.env_passthrough that are not secret",
		"files that are put into the sandbox or fetched from it")
	if m.Flags.CachePathBase != "" {
		data = append(data, "the profile's cached files and skills, which are copied to "+m.Flags.CachePathBase)
	}
	return data
}
