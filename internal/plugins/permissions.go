package plugins

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
	"github.com/hermbox/hermbox/internal/shellword"
)

// maySkipGuards reports whether a third party's request could be granted. The host cannot
// tell what a program isolates, and files on this machine are the user's real ones.
func maySkipGuards(m abi.Manifest) bool {
	return m.Flags.SkipContainerGuards && m.Flags.IsRemote && m.Capabilities.Confined == nil &&
		m.Capabilities.Process == nil
}

// SkipsGuards reports whether the plugin's commands run without approval.
func (i *Installed) SkipsGuards(pins Pins) bool {
	return i.Grant != nil && i.Grant.SkipGuards && maySkipGuards(i.Manifest) && !pins.KeepGuards()
}

// Changes are the difference between two versions of a plugin, in sentences.
type Changes struct {
	// From is the earlier version.
	From string `json:"from"`
	// Wider is empty only if the later version can do nothing that the earlier could not.
	Wider    []string `json:"wider"`
	Narrower []string `json:"narrower"`
}

// A version is all that bears on what a plugin can do.
type version struct {
	manifest abi.Manifest
	signer   string
}

// compare needs a permission to stay word for word, so it errs towards wider.
func compare(before, after version) *Changes {
	c := &Changes{From: before.manifest.Version, Wider: []string{}, Narrower: []string{}}
	had, has := permissions(before.manifest), permissions(after.manifest)
	c.Wider = append(c.Wider, without(has, had)...)
	c.Narrower = append(c.Narrower, without(had, has)...)
	c.Wider = append(c.Wider, newlyReadable(before.manifest, after.manifest)...)
	for _, name := range without(withheld(before.manifest), withheld(after.manifest)) {
		c.Wider = append(c.Wider, "no longer keeps "+name+" from commands")
	}
	switch {
	case before.signer == "" || before.signer == after.signer:
	case after.signer == "":
		c.Wider = append(c.Wider, "is no longer signed by "+before.signer)
	default:
		c.Wider = append(c.Wider, fmt.Sprintf("is signed by %s instead of %s", after.signer, before.signer))
	}
	if before.manifest.Name != after.manifest.Name {
		c.Wider = append(c.Wider, fmt.Sprintf("is named %s instead of %s", after.manifest.Name, before.manifest.Name))
	}
	return c
}

func without(items, others []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(others, item) })
}

// permissions spells out what a manifest asks for. Each sentence holds everything that its
// permission depends on, so that two cannot be recombined into a third.
func permissions(m abi.Manifest) []string {
	all := []string{fmt.Sprintf("is treated as is_remote: %v, is_container: %v", m.Flags.IsRemote, m.Flags.IsContainer)}
	add := func(when bool, format string, args ...any) {
		if when {
			all = append(all, fmt.Sprintf(format, args...))
		}
	}
	add(maySkipGuards(m), "runs dangerous commands without approval (%s)", skipGuards)
	add(m.Flags.CachePathBase != "", "is sent the profile's cached files and skills, which replace those in %s",
		m.Flags.CachePathBase)
	for _, name := range taken(m) {
		add(true, "keeps %s from commands on every backend", name)
	}
	add(!m.Flags.SessionIsolatedWhenNonpersistent, "gives all sessions one sandbox, persistent or not")
	add(m.Capabilities.Confined != nil, "runs commands on this machine, confined")
	add(manifest.MountsWorkspace(m), "mounts your project")
	for name, setting := range m.Settings {
		add(setting.Env != "", "reads $%s from .env, as %s", setting.Env, m.Key(name))
	}
	for _, origin := range manifest.Origins(m) {
		for _, route := range origin.Allow {
			add(true, "%s %s at %s", origin.Capability, route, describeOrigin(m, origin))
		}
	}
	all = append(all, keptReplies(m)...)
	if process := m.Capabilities.Process; process != nil {
		for _, program := range process.Programs {
			for _, name := range slices.Sorted(maps.Keys(process.Templates)) {
				add(true, "runs %s", commandLine(program, process.Templates[name]))
			}
		}
		for _, name := range process.Env {
			add(true, "passes %s to its program", name)
		}
		defaults := manifest.TemplateDefaults(m)
		for _, name := range slices.Sorted(maps.Keys(defaults)) {
			value, _ := json.Marshal(defaults[name]) // a valid default is plain data
			add(true, "fills {%s} with the %s %s by default", name, m.Settings[name].Type, value)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

func describeOrigin(m abi.Manifest, origin manifest.Origin) string {
	text := origin.URL
	if origin.Setting != "" {
		text = strings.TrimPrefix(text+" or "+manifest.Key(m, origin.Setting), " or ")
	}
	if c := origin.Credential; c != nil {
		text += fmt.Sprintf(", sending %q", c.Header+": "+c.Prefix+"$"+c.Env)
	}
	if origin.CA != "" {
		text += ", trusting the certificates in " + origin.CA
	}
	return text + describeHeaders(origin)
}

// commandLine quotes only what would otherwise hide where an argument ends.
func commandLine(program string, arguments []string) string {
	words := []string{program}
	for _, argument := range arguments {
		if argument == "" || strings.ContainsAny(argument, ` '"\`) {
			argument = shellword.Quote(argument)
		}
		words = append(words, argument)
	}
	return strings.Join(words, " ")
}
