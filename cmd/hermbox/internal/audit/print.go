package audit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/plugins"
)

// A page writes sections of lines. The plugin's own words are quoted, so that they cannot
// pass for hermbox's.
type page struct{ io.Writer }

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p, plaintext.Line(fmt.Sprintf(format, args...)))
}

func (p page) section(title string, lines ...string) {
	fmt.Fprintln(p)
	p.line("%s", title)
	for _, line := range lines {
		p.line("  %s", line)
	}
}

// Print writes a report for a person. Without allImports it only counts those.
func Print(w io.Writer, r *plugins.Report, allImports bool) {
	p := page{w}
	p.line("%s %s  %q", r.Name, r.Version, r.Description)
	if r.DisplayName != r.Name {
		p.line("  title   %q", r.DisplayName)
	}
	p.line("  sha256  %s", r.SHA256)
	p.line("  module  %d bytes, ABI %d, %s transport", r.Bytes, r.ABI, r.Transport)
	p.line("  signer  %s", describeSigner(r.Signer))
	if r.Source != "" {
		p.line("  source  %s", r.Source)
	}
	if r.Managed {
		p.line("  file    %s, managed for every user", r.Path)
	} else if r.Path != "" {
		p.line("  file    %s", r.Path)
	}

	p.section("Flags")
	declared, effective := r.Flags, r.EffectiveFlags
	for _, flag := range [][3]any{
		{"is_remote", declared.IsRemote, effective.IsRemote},
		{"is_container", declared.IsContainer, effective.IsContainer},
		{"skip_container_guards", declared.SkipContainerGuards, effective.SkipContainerGuards},
		{"cache_path_base", cmp.Or(declared.CachePathBase, "none"), cmp.Or(effective.CachePathBase, "none")},
		{"strip_env_keys", declared.StripEnvKeys, effective.StripEnvKeys},
		{
			"session_isolated_when_nonpersistent", declared.SessionIsolatedWhenNonpersistent,
			effective.SessionIsolatedWhenNonpersistent,
		},
	} {
		if fmt.Sprint(flag[1]) == fmt.Sprint(flag[2]) {
			p.line("  %-36s %v", flag[0], flag[1])
		} else {
			p.line("  %-36s declared %v, effective %v", flag[:]...)
		}
	}

	printOrigins(p, "HTTP", r.Capabilities.HTTP)
	printOrigins(p, "WebSocket", r.Capabilities.WebSocket)
	if confined := r.Capabilities.Confined; confined != nil {
		p.section("Confined commands on this machine", fmt.Sprintf("reason      %q", confined.Reason))
	}
	printProcess(p, r.Capabilities.Process)
	printSettings(p, r.Settings)
	p.section("It is sent", r.Receives...)
	p.section("Tokens in replies", r.Replies...)
	p.section("It can also", r.Can...)
	if len(r.Setup) > 0 {
		p.section("Its setup text, which `plugins enable` and `setup` show")
	}
	for _, step := range r.Setup {
		p.line("  %q", step)
	}
	printImports(p, r.Imports, allImports)
	for _, name := range r.Trapped {
		p.line("  %s is linked to a trap: calling it ends the plugin's call, and reaches nothing", name)
	}
	if r.Changes != nil {
		fmt.Fprintln(w)
		PrintChanges(w, r.Changes)
	}
	p.section("Findings")
	for _, finding := range r.Findings {
		if finding.Known {
			finding.Message += " (as before)"
		}
		p.line("  %-7s %s", finding.Severity, finding.Message)
	}
	if len(r.Findings) == 0 {
		p.line("  none")
	}
}

func describeSigner(signer *plugins.Signer) string {
	switch {
	case signer == nil:
		return "none"
	case signer.Key == "":
		return "claims the key " + signer.ID + ", not checked"
	case signer.Trusted:
		return signer.Key + ", trusted"
	}
	return signer.Key + ", not among the trusted keys"
}

func printOrigins(p page, protocol string, origins []plugins.Origin) {
	for _, origin := range origins {
		p.section(protocol + " to " + cmp.Or(origin.URL, "an address that you set"))
		if origin.Setting != "" {
			p.line("  setting     %s, now %s", origin.Setting, cmp.Or(origin.Configured, "not set"))
		}
		if origin.ConfiguredIn != "" {
			p.line("  set in      %s", origin.ConfiguredIn)
		}
		if c := origin.Credential; c != nil {
			p.line("  credential  %s, added by hermbox as \"%s: %s…\"", c.Env, c.Header, c.Prefix)
		}
		if origin.CA != "" {
			p.line("  trusts      the certificates in %s, if you set it", origin.CA)
		}
		for _, route := range origin.Allow {
			p.line("  route       %s", route)
		}
		if len(origin.Secrets) > 0 {
			p.line("  secrets     %s, taken out of replies by hermbox", strings.Join(origin.Secrets, ", "))
		}
		for _, route := range origin.KeepFrom {
			p.line("  keeps from  %s, for the sandbox's headers", route)
		}
		for _, name := range slices.Sorted(maps.Keys(origin.Headers)) {
			p.line("  header      %q, set by hermbox", name+": "+origin.Headers[name])
		}
		p.line("  reason      %q", origin.Reason)
	}
}

func printProcess(p page, process *plugins.Process) {
	if process == nil {
		return
	}
	p.section("Runs on this machine: " + strings.Join(process.Programs, " or "))
	for _, name := range slices.Sorted(maps.Keys(process.CommandLines)) {
		p.line("  template    %s: %s", name, process.CommandLines[name])
	}
	for _, name := range slices.Sorted(maps.Keys(process.Defaults)) {
		if value := process.Defaults[name]; value != nil {
			p.line("  default     {%s} is %q", name, fmt.Sprint(value))
		}
	}
	if len(process.Env) > 0 {
		p.line("  inherits    %s", strings.Join(process.Env, ", "))
	}
	p.line("  reason      %q", process.Reason)
}

func printSettings(p page, settings []plugins.Setting) {
	if len(settings) > 0 {
		p.section("Settings")
	}
	for _, setting := range settings {
		facts := []string{setting.Type}
		if setting.Default != nil {
			value, _ := json.Marshal(setting.Default) // a valid default is plain data
			facts = append(facts, "default "+string(value))
		}
		if setting.Env != "" {
			facts = append(facts, "or $"+setting.Env)
		}
		if setting.AdminOnly {
			facts = append(facts, "the administrator's alone")
		}
		p.line("  %s (%s)", setting.Key, strings.Join(facts, ", "))
		if setting.Description != "" {
			p.line("    %q", setting.Description)
		}
	}
}

func printImports(p page, imports []string, all bool) {
	const perLine = 5
	byModule := map[string][]string{}
	for _, entry := range imports {
		module, name, _ := strings.Cut(entry, ".")
		byModule[module] = append(byModule[module], name)
	}
	p.section("Imports")
	for _, module := range slices.Sorted(maps.Keys(byModule)) {
		if !all {
			p.line("  %d from %s", len(byModule[module]), module)
			continue
		}
		p.line("  %s", module)
		for names := range slices.Chunk(byModule[module], perLine) {
			p.line("    %s", strings.Join(names, " "))
		}
	}
}

// PrintChanges writes the difference between two versions.
func PrintChanges(w io.Writer, changes *plugins.Changes) {
	p := page{w}
	p.line("Changes since %s", changes.From)
	for _, change := range changes.Wider {
		p.line("  + %s", change)
	}
	for _, change := range changes.Narrower {
		p.line("  - %s", change)
	}
	if len(changes.Wider)+len(changes.Narrower) == 0 {
		p.line("  none in what it may do")
	}
}
