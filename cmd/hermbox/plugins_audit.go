package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/audit"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

func pluginsAuditCommand() *cli.Command {
	return &cli.Command{
		Name:      "audit",
		Usage:     "show all that a plugin can do, without running it",
		ArgsUsage: "NAME|FILE",
		Description: `The exit status is 1 if it is wider than --against, or has a finding as severe as --fail-on.

Example:
  hermbox plugins audit new.wasm --against acmebox --fail-on high`,
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.StringFlag{Name: "against", Usage: "compare it with `OLD`, a file or an installed plugin"},
			&cli.StringFlag{
				Name: "fail-on", Usage: "fail on a finding of this `SEVERITY` or above: low, medium or high",
			},
		},
		Before: takes("NAME|FILE"),
		Action: withRuntime(auditPlugin),
	}
}

// auditNamed audits a bundled plugin, an installed one or a file.
func auditNamed(c *cli.Context, rt *runtime.Runtime) (*plugins.Report, error) {
	report, err := audit.Bundled(rt, c.Args().First())
	if err == nil && c.IsSet("against") {
		return nil, usagef(c, "--against is not for a bundled plugin")
	}
	if !errors.Is(err, audit.ErrNotBundled) {
		return report, err
	}
	manager, err := rt.Plugins()
	if err != nil {
		return nil, err
	}
	f, err := openPlugin(manager, c.Args().First())
	var earlier *plugins.File
	if err == nil && c.IsSet("against") {
		earlier, err = openPlugin(manager, c.String("against"))
	}
	if err != nil {
		return nil, err
	}
	return manager.Audit(f, earlier), nil
}

func auditPlugin(c *cli.Context, rt *runtime.Runtime) error {
	threshold := plugins.Severity(strings.ToLower(c.String("fail-on"))).Rank()
	if c.IsSet("fail-on") && threshold == 0 {
		return usagef(c, "--fail-on takes low, medium or high")
	}
	report, err := auditNamed(c, rt)
	if err != nil {
		return err
	}
	if !c.Bool("json") {
		printReport(os.Stdout, report, true)
	} else if err := printJSON(report); err != nil {
		return err
	}
	switch {
	case report.Changes != nil && len(report.Changes.Wider) > 0:
		say("%s %s is wider than %s", report.Name, report.Version, report.Changes.From)
	case threshold > 0 && len(report.Findings) > 0 && report.Findings[0].Severity.Rank() >= threshold:
		say("%s has a finding of severity %s", report.Name, report.Findings[0].Severity)
	default:
		return nil
	}
	return exitError(1)
}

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

func printReport(w io.Writer, r *plugins.Report, allImports bool) {
	p := page{w}
	p.line("%s %s  %q", r.Name, r.Version, r.Description)
	p.line("  sha256  %s", r.SHA256)
	p.line("  module  %d bytes, ABI %d, %s transport", r.Bytes, r.ABI, r.Transport)
	p.line("  signer  %s", describeSigner(r.Signer))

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
	p.section("It is sent", r.Receives...)
	printImports(p, r.Imports, allImports)
	if r.Changes != nil {
		fmt.Fprintln(w)
		printChanges(w, r.Changes)
	}
	p.section("Findings")
	for _, finding := range r.Findings {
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

func printChanges(w io.Writer, changes *plugins.Changes) {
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
