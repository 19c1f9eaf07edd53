package ssh

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/builtin/ssh/internal/sshconfig"
)

// appliedOptions are followed. Losing one of the irrelevantOptions changes nothing for
// commands; any other option gets a notice.
const (
	appliedOptions = `host hostname user port proxyjump proxycommand identityfile certificatefile identitiesonly
		identityagent hostkeyalias userknownhostsfile globalknownhostsfile stricthostkeychecking hashknownhosts
		connecttimeout serveraliveinterval serveralivecountmax canonicalizehostname canonicaldomains
		canonicalizefallbacklocal canonicalizemaxdots canonicalizepermittedcnames tag`
	irrelevantOptions = `addkeystoagent batchmode compression controlmaster controlpath controlpersist escapechar
		ignoreunknown loglevel passwordauthentication preferredauthentications requesttty tcpkeepalive
		updatehostkeys usekeychain visualhostkey`
)

// unapplied returns the options that differ from ssh's defaults, and that hermbox has no use for.
func unapplied(options, defaults sshconfig.Options) []string {
	expected := strings.Fields(appliedOptions + " " + irrelevantOptions)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(options)), func(name string) bool {
		return slices.Contains(expected, name) || slices.Equal(options[name], defaults[name])
	})
}

// apply fills in what a hop has not been given. With no configuration there are no options.
func (r *resolver) apply(h hop, answer sshconfig.Answer) (hop, error) {
	options, files := answer.Options, &r.config.Files
	number := func(name string, fallback int) int {
		if n, err := strconv.Atoi(options.First(name)); err == nil {
			return n
		}
		return fallback
	}
	h.options = options
	h.host = strings.ToLower(cmp.Or(options.First("hostname"), h.alias))
	h.spelledHost = r.spelling(h)
	if h.user == "" {
		h.user = options.First("user")
		if h.user == answer.LocalUser && !files.HasValue("user", strings.ToLower(h.user)) {
			h.user = r.localUser()
		}
	}
	h.port = cmp.Or(h.port, number("port", 22))
	h.hostKeyAlias = options.First("hostkeyalias")

	// There is nobody to ask. That is also ssh's default, which here accepts a new host.
	strict := options.First("stricthostkeychecking")
	h.strict = strict == "true" || strict == "yes" || strict == "ask" && files.HasValue("stricthostkeychecking", "ask")
	h.hashHosts = options.First("hashknownhosts") == "yes"
	h.identitiesOnly = options.First("identitiesonly") == "yes"

	h.connectTimeout = time.Duration(cmp.Or(number("connecttimeout", 0), 10)) * time.Second
	h.aliveInterval, h.aliveCount = 15*time.Second, max(1, number("serveralivecountmax", 3))
	// ssh's own default is none, or on Debian five minutes under BatchMode.
	seconds := number("serveraliveinterval", 0)
	if seconds > 0 && len(files.Words("serveraliveinterval")) > 0 || files.HasValue("serveraliveinterval", "0") {
		h.aliveInterval = time.Duration(seconds) * time.Second
	}

	if h.user == "" {
		return h, fmt.Errorf("no user is named for %s", h.alias)
	}
	if err := checkHost(h.host); err != nil {
		return h, err
	}
	return r.applyPaths(h, answer)
}

// spelling returns a hop's host as it was written. ssh rewrites an address in its shortest
// form, and may add a domain; neither must give the sandbox another name.
func (r *resolver) spelling(h hop) string {
	var written []string
	for _, name := range append(r.config.Files.Words("hostname"), "%h") {
		written = append(written, strings.ToLower(strings.ReplaceAll(name, "%h", h.alias)))
	}
	if slices.Contains(written, h.host) {
		return h.host
	}
	address := net.ParseIP(h.host)
	for _, name := range written {
		domain, extended := strings.CutPrefix(h.host, name+".")
		if extended && r.config.Files.HasValue("canonicaldomains", domain) ||
			address != nil && address.Equal(net.ParseIP(name)) {
			return name
		}
	}
	return h.host
}
