package plugins

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/plaintext"
)

// A Severity says how much of a reviewer's attention a finding needs.
type Severity string

// The severities.
const (
	Low    Severity = "low"
	Medium Severity = "medium"
	High   Severity = "high"
)

// Rank orders severities from 1 up. It is 0 for any other text.
func (s Severity) Rank() int { return slices.Index([]Severity{Low, Medium, High}, s) + 1 }

// A Finding is something that a reviewer should weigh.
type Finding struct {
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	// Known marks one that the version it is compared with has too.
	Known bool `json:"known"`
}

func (r *Report) add(severity Severity, format string, args ...any) {
	finding := Finding{Severity: severity, Message: plaintext.Line(fmt.Sprintf(format, args...))}
	at := len(r.Findings)
	for at > 0 && r.Findings[at-1].Severity.Rank() < severity.Rank() {
		at--
	}
	if !slices.Contains(r.Findings, finding) {
		r.Findings = slices.Insert(r.Findings, at, finding)
	}
}

func (r *Report) addError(err error) {
	if err != nil {
		r.add(High, "%v", err)
	}
}

// Worst returns the most severe of the findings that are not known, or the zero value.
func (r *Report) Worst() Finding {
	for _, finding := range r.Findings {
		if !finding.Known {
			return finding
		}
	}
	return Finding{}
}

// addChanges compares with an earlier version, and with its findings if they are at hand.
func (r *Report) addChanges(changes *Changes, before []Finding) {
	r.Changes = changes
	for i, finding := range r.Findings {
		r.Findings[i].Known = slices.Contains(before, finding)
	}
	if len(changes.Wider) > 0 {
		r.add(High, "it asks for more than version %s did", changes.From)
	}
}

// auditManifest adds the findings that apply to any plugin.
func auditManifest(r *Report, of abi.Manifest) {
	origins := slices.Concat(r.Capabilities.HTTP, r.Capabilities.WebSocket)
	for _, origin := range origins {
		auditRoutes(r, origin)
	}
	if process := of.Capabilities.Process; process != nil {
		for _, program := range process.Programs { // one each, so that dropping one leaves the rest known
			r.add(High, "it runs %s on this machine with all of your rights, and hermbox cannot check what that does",
				program)
		}
	}
	if of.Capabilities.Confined != nil {
		r.add(Medium, "it has commands run on this machine, where they can change the workspace")
	}
	if len(origins) > 0 && !of.Flags.IsRemote {
		r.add(Medium, "it says that it is not remote, yet sends commands over the network")
	}
	switch {
	case r.EffectiveFlags.SkipContainerGuards:
		r.add(Medium, "dangerous commands run there without approval, on its word that the sandbox is isolated (%s)",
			skipGuards)
	case r.Flags.SkipContainerGuards:
		r.add(Low, "it asks for %s, which is not granted: dangerous commands still need approval", skipGuards)
	}
	for _, name := range r.Unused {
		r.add(Medium, "it declares the %s capability, and imports none of its functions", name)
	}
	for _, name := range without(taken(of), manifest.Credentials(of)) {
		severity := Medium
		if notNamedFor(of.Name, name) == "" {
			severity = Low
		}
		r.add(severity,
			"while it is enabled, no command on any backend inherits %s, which is not named like a credential", name)
	}
	for _, name := range slices.Sorted(maps.Keys(of.Settings)) {
		if variable := of.Settings[name].Env; variable != "" {
			r.add(Low, "it is given the value of %s, unless %s is set", variable, of.Key(name))
		}
	}
}

// auditThirdParty adds the findings for a plugin that did not come with hermbox.
func (m *Manager) auditThirdParty(r *Report) {
	for _, origin := range slices.Concat(r.Capabilities.HTTP, r.Capabilities.WebSocket) {
		if credential := origin.Credential; credential != nil {
			if why := m.whyNotOwn(r.Name, credential.Env); why != "" {
				r.add(High, "it has %s sent to %s, a credential which %s",
					credential.Env, cmp.Or(origin.URL, origin.Setting), why)
			}
		}
	}
	switch {
	case r.Signer == nil:
		r.add(Low, "it has no valid signature")
	case r.Signer.Key == "":
		r.add(Low, "its signature was not checked, because the key %s is not known", r.Signer.ID)
	case !r.Signer.Trusted:
		r.add(Low, "its signer is not in %s; compare the key with the one that its author publishes", KeyTrustedKeys)
	}
}

func auditRoutes(r *Report, origin Origin) {
	where := cmp.Or(origin.URL, origin.Setting)
	for _, route := range origin.Allow {
		if _, path, _ := strings.Cut(route, " "); strings.HasPrefix(path, "/*") {
			r.add(Medium, "the route %s starts with a wildcard, so it opens much of %s", route, where)
		}
	}
}
