package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/ssh/internal/sshconfig"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A route is the jump hosts, if any, and then the machine that runs commands.
type route []hop

// A hop is one machine, and all that decides how to connect to it.
type hop struct {
	alias, host, user string
	port              int
	proxyCommand      string

	// key is terminal.ssh_key, which unlike the identities must work.
	key                      string
	identities, certificates []string
	identitiesOnly           bool
	agent                    string

	hostKeyAlias                 string
	knownHosts, globalKnownHosts []string
	strict, hashHosts            bool

	connectTimeout, aliveInterval time.Duration
	aliveCount                    int

	// unapplied are the options of the configuration file that hermbox has no use for.
	unapplied []string
}

func (h hop) address() string { return net.JoinHostPort(h.host, strconv.Itoa(h.port)) }

func (h hop) String() string { return h.user + "@" + h.address() }

// String includes the jump hosts, since a private address means another machine behind each.
func (r route) String() string {
	var names []string
	for _, h := range slices.Backward(r) {
		names = append(names, h.String())
	}
	return strings.Join(names, " via ")
}

func (r route) notices() (notices []string) {
	for _, h := range r {
		if len(h.unapplied) > 0 {
			notices = append(notices, fmt.Sprintf("these ssh options for %s are not applied: %s", h.alias, strings.Join(h.unapplied, ", ")))
		}
	}
	return notices
}

// findRoute resolves the settings as ssh would its arguments. It dials nothing.
func findRoute(sandbox backend.Sandbox) (route, error) {
	text := func(name string) string {
		value, _ := sandbox.Settings[name].(string)
		return strings.TrimSpace(value)
	}
	if text("host") == "" {
		return nil, abi.Errorf(abi.NotConfigured, "terminal.ssh_host is not set").WithHint("run `hermbox config set terminal.ssh_host HOST`")
	}
	getenv := sandbox.Host.Getenv
	r := resolver{getenv: getenv, home: cmp.Or(getenv("HOME"), getenv("USERPROFILE"))}
	if !filepath.IsAbs(r.home) {
		return nil, abi.Errorf(abi.NotConfigured, "HOME is not set to an absolute path, so there is no ~/.ssh").WithHint("set HOME")
	}
	r.file = r.inHome(cmp.Or(text("config"), "~/.ssh/config"))

	target, err := parseDestination(text("host"))
	target.key = r.inHome(text("key"))
	if name := text("user"); name != "" {
		err = cmp.Or(err, agree("user", target.user, name))
		target.user = name
	}
	if port, _ := sandbox.Settings["port"].(int); sandbox.Host.Configured("port") {
		err = cmp.Or(err, checkPort(port), agree("port", target.port, port))
		target.port = port
	}
	for _, path := range []string{r.file, target.key} {
		if path != "" && !filepath.IsAbs(path) { // or a project could supply it
			err = cmp.Or(err, fmt.Errorf("the path %q must start with / or ~/", path))
		}
	}
	if err == nil && text("config") != "" {
		_, err = os.Stat(r.file)
	}
	var found route
	if err == nil {
		found, err = r.resolve(target, true, 0)
	}
	if err != nil {
		return nil, abi.Errorf(abi.NotConfigured, "%v", err).WithHint("correct the terminal.ssh_* settings or %s; terminal.ssh_config names another file", r.file)
	}
	return found, nil
}

func agree[T comparable](setting string, inHost, own T) error {
	var unset T
	if inHost != unset && inHost != own {
		return fmt.Errorf("terminal.ssh_host names the %s %v, but terminal.ssh_%[1]s is %[3]v", setting, inHost, own)
	}
	return nil
}

func checkPort(port int) error {
	if port < 1 || port > 65535 {
		return fmt.Errorf("%d is not a port", port)
	}
	return nil
}

// parseDestination takes [user@]host[:port], with or without ssh:// in front.
func parseDestination(text string) (h hop, _ error) {
	if net.ParseIP(text) != nil {
		return hop{alias: text}, nil
	}
	u, err := url.Parse("ssh://" + strings.TrimPrefix(text, "ssh://"))
	if err != nil || u.Hostname() == "" || u.Path+u.RawQuery+u.Fragment != "" {
		return hop{}, errors.New("a host must be given as [USER@]HOST[:PORT]")
	} else if _, ok := u.User.Password(); ok {
		return hop{}, errors.New("a host cannot be given with a password")
	}
	h.alias, h.user = u.Hostname(), u.User.Username()
	if u.Port() != "" {
		h.port, _ = strconv.Atoi(u.Port()) // they are digits, and too many of them fail the check
		err = checkPort(h.port)
	}
	return h, err
}

// A resolver fills in hops from a configuration file.
type resolver struct {
	file, home string
	getenv     func(string) string
}

func (r resolver) inHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(r.home, rest)
	}
	return path
}

func (r resolver) localUser() string {
	if name := cmp.Or(r.getenv("USER"), r.getenv("LOGNAME"), r.getenv("USERNAME")); name != "" {
		return name
	}
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return ""
}

// resolve returns the route to a hop. One that is reached from another takes no proxy of its own.
func (r resolver) resolve(h hop, mayProxy bool, depth int) (route, error) {
	if depth > 8 {
		return nil, fmt.Errorf("ProxyJump loops at %s", h.alias)
	}
	options, err := sshconfig.Read(r.file, sshconfig.Query{Alias: h.alias, User: h.user, LocalUser: r.localUser(), Home: r.home})
	if err != nil {
		return nil, err
	}
	if h, err = r.apply(h, options); err != nil {
		return nil, err
	}
	// Of the two, the first counts.
	i := slices.IndexFunc(options, func(o sshconfig.Option) bool { return o.Name == "proxyjump" || o.Name == "proxycommand" })
	if i < 0 || !mayProxy || strings.EqualFold(options[i].Words[0], "none") {
		return route{h}, nil
	}
	if options[i].Name == "proxycommand" {
		h.proxyCommand, err = r.expand(options[i].Text, h)
		return route{h}, located(options[i], err)
	}
	jumps, err := r.expand(options[i].Words[0], h)
	if err != nil {
		return nil, located(options[i], err)
	}
	var before route
	for text := range strings.SplitSeq(jumps, ",") {
		jump, err := parseDestination(text)
		if err != nil {
			return nil, located(options[i], err)
		}
		more, err := r.resolve(jump, before == nil, depth+1)
		if err != nil {
			return nil, err
		}
		before = append(before, more...)
	}
	return append(before, h), nil
}
