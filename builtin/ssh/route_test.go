package ssh

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

type scratchHost struct {
	backend.Host
	home     string
	settings map[string]any
	env      map[string]string
}

func (h scratchHost) Getenv(name string) string {
	if value, ok := h.env[name]; ok {
		return value
	}
	return map[string]string{"HOME": h.home, "USER": "me", "PATH": os.Getenv("PATH")}[name]
}

func (h scratchHost) HelperEnv(names ...string) (env []string) {
	for _, name := range append(names, "PATH", "HOME") {
		if value := h.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (h scratchHost) Configured(setting string) bool { return h.settings[setting] != nil }

// newHome returns a home with these files in .ssh.
func newHome(t testing.TB, files map[string]string) string {
	home := t.TempDir()
	for name, text := range files {
		path := filepath.Join(home, ".ssh", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return home
}

func sandboxFor(home string, settings map[string]any, env map[string]string) backend.Sandbox {
	return backend.Sandbox{Sandbox: abi.Sandbox{Settings: settings}, Host: scratchHost{home: home, settings: settings, env: env}}
}

func routeFor(home string, settings map[string]any) (route, error) {
	return new(routeCache).current(sandboxFor(home, settings, nil))
}

func needSSH(t testing.TB) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip(err)
	}
}

var box = map[string]any{"host": "box"}

// A route's text goes into its sandbox's id, so none of these may change.
func TestRoutes(t *testing.T) {
	t.Parallel()
	needSSH(t)
	for _, c := range []struct {
		config   string
		settings map[string]any
		want     string // the route, or words of the error
	}{
		{"", box, "me@box:22"},
		{"", map[string]any{"host": "::1"}, "me@[::1]:22"},
		{"", map[string]any{"host": "ssh://you@[::1]:2"}, "you@[::1]:2"},
		{"HOST box\r\n\r\n\tport=2\r\n", box, "me@box:2"},
		{"Port 2\nUser you", map[string]any{"host": "box", "port": 22, "user": "them"}, "them@box:22"},
		{"Include conf.d/*", box, "included@box:22"},
		{"Host other\nInclude conf.d/*", box, "me@box:22"},
		{"Host box\nProxyJump a,you@b:2\nHost a b\nProxyJump c", box, "me@box:22 via you@b:2 via me@a:22 via me@c:22"},
		{"Host box\nProxyJump none\nHost *\nProxyJump a", box, "me@box:22"},
		{"Match host other exec true\nPort 2\nMatch exec true\nLogLevel quiet", box, "me@box:22"},
		{"Host b\nProxyJump c\nHost box\nProxyJump 10.0.0.1,%r@b", box, "me@box:22 via me@b:22 via me@10.0.0.1:22"},
		{"Host box\nProxyJump you@10.0.0.1:2", box, "me@box:22 via you@10.0.0.1:2"},
		{"HostName %h.Example.test", box, "me@box.example.test:22"},
		{"HostName 2001:DB8:0::0001", box, "me@[2001:db8:0::0001]:22"},
		{"Port 2", map[string]any{"host": "a%40b@[0::1]"}, "a@b@[0::1]:2"},
		{"Include ~/.ssh/conf.d/a", box, "included@box:22"},
		{"Match exec \"test %h = box\"\nPort 2\nMatch all\nPort 3", box, "me@box:2"},
		{"Match exec false\nPort 2\nMatch all\nPort 3", box, "me@box:3"},
		{"Port 2\nMatch exec true\nPort 3\nInclude conf.d/*", box, "included@box:2"},
		{"HostName real\nMatch final host real\nUser you\nMatch canonical all\nPort 2", box, "you@real:2"},
		{`User CORP\alice`, box, `CORP\alice@box:22`},
		{"", map[string]any{"host": `CORP\alice@box`}, `CORP\alice@box:22`},

		{"", nil, "ssh_host is not set"},
		{"", map[string]any{"host": "-oProxyCommand"}, "cannot be the name of a host"},
		{"", map[string]any{"host": "a;b"}, "cannot be the name of a host"},
		{"", map[string]any{"host": "box", "user": "$(id)"}, "cannot be the name of a user"},
		{"", map[string]any{"host": "you:password@box"}, "with a password"},
		{"", map[string]any{"host": "you@box", "user": "them"}, "ssh_user is them"},
		{"", map[string]any{"host": "box", "port": 0}, "0 is not a port"},
		{"", map[string]any{"host": "box", "key": "id"}, "must start with /"},
		{"", map[string]any{"host": "box", "config": "~/absent"}, "absent"},
		{"", map[string]any{"host": "box", "user": "-oProxyCommand"}, "cannot be the name of a user"},
		{"Port 2", map[string]any{"host": "a -F/x@box"}, "cannot be the name of a user"},
		{"Port 2", map[string]any{"host": "box", "user": `a\`}, "cannot be the name of a user"},
		{"Port 2", map[string]any{"host": "-V"}, "cannot be the name of a host"},
		{"Include config", box, "Too many recursive"},
		{"ProxyJump a", box, "loop"},
		{"\nPort many", box, "config line 2"},
		{"Prot 2", box, "Bad configuration option: prot"},
		{"\ufeffHost other\nPort 2", box, "Bad configuration option"},
		{"IdentityFile ~/%Z", box, "%Z"},
	} {
		r, err := routeFor(newHome(t, map[string]string{"config": c.config, "conf.d/a": "User included"}), c.settings)
		if isRoute := strings.Contains(c.want, "@"); isRoute && r.String() != c.want || !isRoute && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q with %v: got %q and error %v, want %s", c.config, c.settings, r, err, c.want)
		}
	}
}

func TestOptions(t *testing.T) {
	t.Parallel()
	needSSH(t)
	machine, _ := os.Hostname()
	short, _, _ := strings.Cut(machine, ".")
	account, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	identities := func(h hop) any { return h.identities }
	known := func(h hop) any { return h.knownHosts }
	agent := func(h hop) any { return h.agent }
	strict := func(h hop) any { return h.strict }
	alive := func(h hop) any { return h.aliveInterval }
	for _, c := range []struct {
		config string
		get    func(hop) any
		want   string // with ~ for HOME, which is not the account's home
	}{
		{"Port 2", identities, "[~/.ssh/id_ed25519 ~/.ssh/id_ecdsa ~/.ssh/id_rsa]"},
		{"IdentityFile none", identities, "[]"},
		{"IdentityFile %d/%l-%L\nIdentityFile .ssh/b\nIdentityFile ${DIR}/c", identities, "[~/" + machine + "-" + short + " ~/.ssh/b /dir/c]"},
		{"Host box\nProxyJump gate\nIdentityFile /%h%n%k%p%r%u%j%%", identities, "[/boxboxbox22memegate%]"},
		{"IdentityFile /%C", func(h hop) any { return len(h.identities[0]) }, "41"},
		{"Port 2", known, "[~/.ssh/known_hosts ~/.ssh/known_hosts2]"},
		{`UserKnownHostsFile "~/a b" %d/%h c`, known, "[~/a b ~/box ~/c]"},
		{"UserKnownHostsFile " + account.HomeDir + "/%h", known, "[" + account.HomeDir + "/box]"},
		{"UserKnownHostsFile none", known, "[]"},
		{"Match host * exec \"test -z $SSH_TTY\"\nIdentityAgent \"~/Group Containers/a\"", agent, "~/Group Containers/a"},
		{"Include variable", agent, "/dir/agent"},
		{"IdentityAgent $DIR", agent, "/dir"},
		{"Port 2", strict, "false"},
		{"StrictHostKeyChecking=Ask", strict, "true"},
		{"BatchMode yes", alive, "15s"},
		{"ServerAliveInterval 0", alive, "0s"},
		{"ServerAliveInterval 1m", alive, "1m0s"},
	} {
		home := newHome(t, map[string]string{"config": c.config, "variable": "IdentityAgent ${DIR}/agent"})
		r, err := new(routeCache).current(sandboxFor(home, box, map[string]string{"DIR": "/dir"}))
		if err != nil {
			t.Errorf("%q: %v", c.config, err)
		} else if got := fmt.Sprint(c.get(r[len(r)-1])); got != strings.ReplaceAll(c.want, "~", home) {
			t.Errorf("%q: got %s, want %s", c.config, got, c.want)
		}
	}
}

func TestOnlyAFileNeedsTheProgram(t *testing.T) {
	t.Parallel()
	noSSH := map[string]string{"PATH": t.TempDir()}
	for _, files := range []map[string]string{nil, {"config": "# nothing\n"}} {
		if r, err := new(routeCache).current(sandboxFor(newHome(t, files), box, noSSH)); r.String() != "me@box:22" {
			t.Errorf("got %q, error %v", r, err)
		}
	}
	_, err := new(routeCache).current(sandboxFor(newHome(t, map[string]string{"config": "Port 2"}), box, noSSH))
	if err == nil || !strings.Contains(abi.AsError(err).Hint, "install OpenSSH") {
		t.Errorf("got %v", err)
	}
}

func TestSSHIsAskedOnlyAfterAChange(t *testing.T) {
	t.Parallel()
	needSSH(t)
	home := newHome(t, map[string]string{"config": "Match exec \"printf . >>$HOME/runs\"\nInclude é/*", "é/b": "Port 2"})
	var cache routeCache
	want := func(route string, runs int) {
		t.Helper()
		for range 3 {
			r, err := cache.current(sandboxFor(home, box, nil))
			if ran, _ := os.ReadFile(home + "/runs"); r.String() != route || len(ran) != runs {
				t.Fatalf("got %q after %d runs, and error %v; want %s after %d", r, len(ran), err, route, runs)
			}
		}
	}
	write := func(name, text string) {
		if err := os.WriteFile(home+"/.ssh/"+name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want("me@box:2", 1)
	write("é/b", "Port 3")
	want("me@box:3", 2)
	write("é/a", "Port 4")
	want("me@box:4", 3)
	cache.expire()
	want("me@box:4", 4)
	write("config", "Port 5")
	want("me@box:5", 4)
}

func TestMatchExecIsBounded(t *testing.T) {
	t.Parallel()
	needSSH(t)
	r, err := newResolver(sandboxFor(newHome(t, map[string]string{"config": "Match exec \"sleep 20\"\nPort 2"}), box, nil))
	if err != nil {
		t.Fatal(err)
	}
	r.config.Timeout = 200 * time.Millisecond
	if _, err := r.findRoute(); err == nil || !strings.Contains(err.Error(), "a Match exec may be waiting") {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatAnybodyCanWriteRunsNothing(t *testing.T) {
	t.Parallel()
	needSSH(t)
	for mode, runs := range map[os.FileMode]bool{0o644: true, 0o666: false} {
		home := newHome(t, map[string]string{"config": "Match exec \"touch $HOME/ran\"\nPort 2"})
		if err := os.Chmod(home+"/.ssh/config", mode); err != nil {
			t.Fatal(err)
		}
		_, err := routeFor(home, box)
		if _, absent := os.Stat(home + "/ran"); (err == nil) != runs || (absent == nil) != runs {
			t.Errorf("mode %v: error %v, and the mark: %v", mode, err, absent)
		}
	}
}

func BenchmarkRoute(b *testing.B) {
	needSSH(b)
	sandbox := sandboxFor(newHome(b, map[string]string{"config": "Include conf.d/*", "conf.d/a": "Port 2"}), box, nil)
	for _, name := range []string{"first", "unchanged"} {
		b.Run(name, func(b *testing.B) {
			var cache routeCache
			for b.Loop() {
				if name == "first" {
					cache.expire()
				}
				if _, err := cache.current(sandbox); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
