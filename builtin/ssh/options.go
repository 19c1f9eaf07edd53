package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/builtin/ssh/internal/sshconfig"
)

// appliedOptions are followed. Losing one of the pointlessOptions changes nothing for
// commands; any other option gets a notice.
const (
	appliedOptions = `hostname user port proxyjump proxycommand identityfile certificatefile identitiesonly identityagent
		hostkeyalias userknownhostsfile globalknownhostsfile stricthostkeychecking hashknownhosts
		connecttimeout serveraliveinterval serveralivecountmax`
	pointlessOptions = `addkeystoagent batchmode compression controlmaster controlpath controlpersist escapechar ignoreunknown
		loglevel passwordauthentication preferredauthentications requesttty tcpkeepalive usekeychain visualhostkey`
)

func located(option sshconfig.Option, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", option.Origin, err)
	}
	return nil
}

// apply fills in what a hop has not been given.
func (r resolver) apply(h hop, options sshconfig.Options) (hop, error) {
	for _, option := range options {
		switch applied := slices.Contains(strings.Fields(appliedOptions), option.Name); {
		case applied && option.Undecided != "":
			return h, located(option, fmt.Errorf("%s depends on Match %s, which hermbox does not evaluate", option.Name, option.Undecided))
		case !applied && !slices.Contains(strings.Fields(pointlessOptions), option.Name) && !slices.Contains(h.unapplied, option.Name):
			h.unapplied = append(h.unapplied, option.Name)
		}
	}
	v := values{resolver: r, options: options}
	h.host = strings.ToLower(strings.ReplaceAll(cmp.Or(options.First("hostname"), "%h"), "%h", h.alias))
	h.user = cmp.Or(h.user, options.First("user"), r.localUser())
	h.port = cmp.Or(h.port, v.number("port", 22))
	h.hostKeyAlias = strings.ToLower(options.First("hostkeyalias"))

	h.identities = v.paths("identityfile", h)
	if options.First("identityfile") == "" && h.key == "" {
		h.identities = v.orElse(nil, "~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
	}
	h.certificates = v.paths("certificatefile", h)
	h.identitiesOnly = v.choice("identitiesonly", "yes true", "no false")
	if agent := cmp.Or(options.First("identityagent"), "SSH_AUTH_SOCK"); agent == "SSH_AUTH_SOCK" || agent[0] == '$' && !strings.Contains(agent, "{") {
		h.agent = r.getenv(strings.TrimPrefix(agent, "$"))
	} else if sockets := v.paths("identityagent", h); len(sockets) > 0 {
		h.agent = sockets[0]
	}

	h.knownHosts = v.orElse(v.paths("userknownhostsfile", h), "~/.ssh/known_hosts", "~/.ssh/known_hosts2")
	h.globalKnownHosts = v.orElse(v.paths("globalknownhostsfile", h), "/etc/ssh/ssh_known_hosts")
	h.strict = v.choice("stricthostkeychecking", "yes true ask", "accept-new no false off") // there is nobody to ask
	h.hashHosts = v.choice("hashknownhosts", "yes true", "no false")

	h.connectTimeout = cmp.Or(v.duration("connecttimeout", 0), 10*time.Second)
	h.aliveInterval = v.duration("serveraliveinterval", 15*time.Second)
	h.aliveCount = max(1, v.number("serveralivecountmax", 3))
	return h, cmp.Or(v.err, checkPort(h.port), checkName("host", h.alias), checkName("host", h.host), checkName("user", h.user))
}

// checkName keeps a name from meaning anything to ProxyCommand's shell, or in known_hosts.
func checkName(what, name string) error {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:@%+"
	if name == "" || name[0] == '-' || strings.Trim(name, plain) != "" {
		return fmt.Errorf("%.80q cannot be the name of a %s", name, what)
	}
	return nil
}

// expand replaces ssh's tokens.
func (r resolver) expand(text string, h hop) (string, error) {
	tokens := map[string]string{
		"%": "%", "d": r.home, "h": h.host, "i": strconv.Itoa(os.Getuid()), "k": cmp.Or(h.hostKeyAlias, h.alias),
		"n": h.alias, "p": strconv.Itoa(h.port), "r": h.user, "u": r.localUser(),
	}
	var expanded strings.Builder
	for {
		before, after, found := strings.Cut(text, "%")
		if expanded.WriteString(before); !found {
			return expanded.String(), nil
		}
		value, known := tokens[after[:min(1, len(after))]]
		if !known {
			return "", fmt.Errorf("the token %%%.1s is not supported", after)
		}
		expanded.WriteString(value)
		text = after[1:]
	}
}

// values converts options, and keeps the first failure.
type values struct {
	resolver
	options sshconfig.Options
	err     error
}

func (v *values) fail(name string, err error) {
	i := slices.IndexFunc(v.options, func(o sshconfig.Option) bool { return o.Name == name })
	v.err = cmp.Or(v.err, located(v.options[i], fmt.Errorf("%s: %w", name, err)))
}

func (v *values) number(name string, fallback int) int {
	n, err := strconv.ParseUint(cmp.Or(v.options.First(name), strconv.Itoa(fallback)), 10, 16)
	if err != nil {
		v.fail(name, errors.New("it must be a number up to 65535"))
	}
	return int(n)
}

func (v *values) duration(name string, fallback time.Duration) time.Duration {
	text := strings.ToLower(v.options.First(name))
	if text == "" || text == "none" {
		return fallback
	}
	if last := text[len(text)-1]; '0' <= last && last <= '9' {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > 24*time.Hour {
		v.fail(name, errors.New("it must be a time of up to a day, such as 30 or 2m"))
	}
	return d
}

func (v *values) choice(name, yes, no string) bool {
	word := strings.ToLower(v.options.First(name))
	if word != "" && !slices.Contains(strings.Fields(yes+" "+no), word) {
		v.fail(name, fmt.Errorf("it must be one of: %s %s", yes, no))
	}
	return slices.Contains(strings.Fields(yes), word)
}

// paths returns nil if the option is not given. Only keys and certificates add up over lines.
func (v *values) paths(name string, h hop) (paths []string) {
	for _, option := range v.options {
		if option.Name != name || paths != nil && name != "identityfile" && name != "certificatefile" {
			continue
		}
		paths = append([]string{}, paths...)
		for _, word := range option.Words {
			if strings.EqualFold(word, "none") {
				continue
			}
			path, err := v.expand(word, h)
			if strings.Contains(path, "${") {
				path = os.Expand(path, v.getenv)
			}
			if path = v.inHome(path); err == nil && !filepath.IsAbs(path) { // or a project could supply it
				err = fmt.Errorf("%q must start with / or ~/", word)
			}
			v.err, paths = cmp.Or(v.err, located(option, err)), append(paths, path)
		}
	}
	return paths
}

func (v *values) orElse(paths []string, defaults ...string) []string {
	if paths == nil {
		for _, path := range defaults {
			paths = append(paths, v.inHome(path))
		}
	}
	return paths
}
