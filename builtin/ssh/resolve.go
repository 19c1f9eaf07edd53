package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/internal/backenderr"
	"github.com/hermbox/hermbox/builtin/ssh/internal/sshconfig"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// configTimeout leaves a Match exec the time to probe a network or to fetch a certificate.
const configTimeout = 30 * time.Second

// A resolver turns the settings into a route, as ssh would its arguments. It dials nothing.
type resolver struct {
	home   string
	getenv func(string) string
	target hop
	config sshconfig.Reader
}

// newResolver checks the settings, and reads no file.
func newResolver(sandbox backend.Sandbox) (*resolver, error) {
	if setting(sandbox, "host") == "" {
		return nil, abi.Errorf(abi.NotConfigured, "terminal.ssh_host is not set").
			WithHint("run `hermbox config set terminal.ssh_host HOST`")
	}
	getenv := sandbox.Host.Getenv
	r := &resolver{getenv: getenv, home: cmp.Or(getenv("HOME"), getenv("USERPROFILE"))}
	if !filepath.IsAbs(r.home) {
		return nil, abi.Errorf(abi.NotConfigured, "HOME is not set to an absolute path, so there is no ~/.ssh").
			WithHint("set HOME")
	}
	r.config = sshconfig.Reader{
		File: r.absolute(cmp.Or(setting(sandbox, "config"), "~/.ssh/config")), Home: r.home, Timeout: configTimeout,
		Env: func(names ...string) []string { return helperEnv(sandbox, r.home, names) },
	}
	if err := r.readSettings(sandbox); err != nil {
		return nil, r.explain(err)
	}
	return r, nil
}

func setting(sandbox backend.Sandbox, name string) string {
	value, _ := sandbox.Settings[name].(string)
	return strings.TrimSpace(value)
}

func (r *resolver) readSettings(sandbox backend.Sandbox) (err error) {
	if r.target, err = parseDestination(setting(sandbox, "host")); err != nil {
		return err
	}
	if name := setting(sandbox, "user"); name != "" {
		if err := checkSameValue("user", r.target.user, name); err != nil {
			return err
		}
		r.target.user = name
	}
	if port, _ := sandbox.Settings["port"].(int); sandbox.Host.Configured("port") {
		if err := checkPort(port); err != nil {
			return err
		}
		if err := checkSameValue("port", r.target.port, port); err != nil {
			return err
		}
		r.target.port = port
	}
	for _, path := range []string{setting(sandbox, "config"), setting(sandbox, "key")} {
		rest, inHome := paths.CutHome(path)
		belowHome := inHome && rest != ""
		if path != "" && !filepath.IsAbs(path) && !belowHome {
			return fmt.Errorf("the path %q must start with / or ~/", path)
		}
	}
	if key := setting(sandbox, "key"); key != "" {
		r.target.key = r.absolute(key)
	}
	if setting(sandbox, "config") != "" {
		_, err = os.Stat(r.config.File)
	}
	return err
}

func checkSameValue[T comparable](setting string, inHost, own T) error {
	var unset T
	if inHost != unset && inHost != own {
		return fmt.Errorf("terminal.ssh_host names the %s %v, but terminal.ssh_%[1]s is %[3]v", setting, inHost, own)
	}
	return nil
}

func (r *resolver) explain(err error) error {
	failure := abi.Errorf(abi.NotConfigured, "%w", backenderr.Cause(err))
	if errors.Is(err, sshconfig.ErrNoProgram) {
		return failure.WithHint("install OpenSSH's client, or set terminal.ssh_config to %s to do without the file",
			os.DevNull)
	}
	return failure.WithHint("correct the terminal.ssh_* settings or %s; terminal.ssh_config names another file",
		r.config.File)
}

func (r *resolver) localUser() string {
	if name := cmp.Or(r.getenv("USER"), r.getenv("LOGNAME"), r.getenv("USERNAME")); name != "" {
		return name
	}
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return ""
}

func (r *resolver) findRoute() (route, error) {
	found, err := r.resolve(r.target, true, 0)
	if err != nil {
		return nil, r.explain(err)
	}
	return found, nil
}

// resolve returns the route to a hop. One that is reached from another takes no proxy of its own.
func (r *resolver) resolve(h hop, mayProxy bool, depth int) (route, error) {
	if depth > 8 {
		return nil, fmt.Errorf("ProxyJump loops at %s", h.alias)
	}
	if err := checkHost(h.alias); err != nil {
		return nil, err
	}
	if h.user != "" {
		if err := checkUser(h.user); err != nil {
			return nil, err
		}
	}
	answer, err := r.config.Read(sshconfig.Query{Alias: h.alias, User: h.user, Port: h.port, NoProxy: !mayProxy})
	if err != nil {
		return nil, err
	}
	if h, err = r.apply(h, answer); err != nil {
		return nil, err
	}
	if command := answer.Options.First("proxycommand"); command != "" {
		if h.proxyCommand, err = r.expand(command, h, answer); err != nil {
			return nil, fmt.Errorf("ProxyCommand: %w", err)
		}
		h.proxyEnv = r.config.Env(r.config.Files.Variables()...)
		return route{h}, nil
	}
	jumps, err := r.expand(answer.Options.First("proxyjump"), h, answer)
	if err != nil {
		return nil, fmt.Errorf("ProxyJump: %w", err)
	}
	if jumps == "" {
		return route{h}, nil
	}
	var before route
	for text := range strings.SplitSeq(jumps, ",") {
		jump, err := parseDestination(text)
		if err != nil {
			return nil, fmt.Errorf("ProxyJump: %w", err)
		}
		more, err := r.resolve(jump, before == nil, depth+1)
		if err != nil {
			return nil, err
		}
		before = append(before, more...)
	}
	return append(before, h), nil
}

// notices names the options that a route's hosts are given, and that are not applied.
func (r *resolver) notices(found route) (notices []string) {
	if found[0].options == nil {
		return nil
	}
	defaults, err := r.config.Defaults()
	if err != nil {
		return []string{fmt.Sprintf("some ssh options may not be applied: %v", err)}
	}
	for _, h := range found {
		if names := unapplied(h.options, defaults); len(names) > 0 {
			list := strings.Join(names, ", ")
			notices = append(notices, fmt.Sprintf("these ssh options for %s are not applied: %s", h.alias, list))
		}
	}
	return notices
}
