package ssh

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

type scratchHost struct {
	backend.Host
	home     string
	settings map[string]any
}

func (h scratchHost) Getenv(name string) string {
	return map[string]string{"HOME": h.home, "USER": "me"}[name]
}

func (h scratchHost) Configured(setting string) bool { return h.settings[setting] != nil }

// newHome returns a home with these files in .ssh.
func newHome(t *testing.T, files map[string]string) string {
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

func routeFor(home string, settings map[string]any) (route, error) {
	return findRoute(backend.Sandbox{Sandbox: abi.Sandbox{Settings: settings}, Host: scratchHost{home: home, settings: settings}})
}

func TestRoutes(t *testing.T) {
	box := map[string]any{"host": "box"}
	for _, c := range []struct {
		config   string
		settings map[string]any
		want     string // the route, or words of the error
	}{
		{"", box, "me@box:22"},
		{"", map[string]any{"host": "::1"}, "me@[::1]:22"},
		{"", map[string]any{"host": "ssh://you@[::1]:2"}, "you@[::1]:2"},
		{"\ufeffHOST box\r\n\r\n\tport=2\r\n", box, "me@box:2"},
		{"Port 2\nUser you", map[string]any{"host": "box", "port": 22, "user": "them"}, "them@box:22"},
		{"Include conf.d/*", box, "included@box:22"},
		{"Host other\nInclude conf.d/*", box, "me@box:22"},
		{"Host box\nProxyJump a,you@b:2\nHost a b\nProxyJump c", box, "me@box:22 via you@b:2 via me@a:22 via me@c:22"},
		{"Host box\nProxyJump none\nHost *\nProxyJump a", box, "me@box:22"},
		{"Match host other exec true\nPort 2\nMatch exec true\nLogLevel quiet", box, "me@box:22"},

		{"", nil, "ssh_host is not set"},
		{"", map[string]any{"host": "-oProxyCommand"}, "cannot be the name of a host"},
		{"", map[string]any{"host": "a;b"}, "cannot be the name of a host"},
		{"", map[string]any{"host": "box", "user": "$(id)"}, "cannot be the name of a user"},
		{"", map[string]any{"host": "you:password@box"}, "with a password"},
		{"", map[string]any{"host": "you@box", "user": "them"}, "ssh_user is them"},
		{"", map[string]any{"host": "box", "port": 0}, "0 is not a port"},
		{"", map[string]any{"host": "box", "key": "id"}, "must start with /"},
		{"", map[string]any{"host": "box", "config": "~/absent"}, "absent"},
		{"Match exec true\nProxyJump a", box, "config:2: proxyjump depends on Match exec"},
		{"Match exec true\nInclude conf.d/*", box, "depends on Match exec"},
		{"Include config", box, "Include loops"},
		{"ProxyJump a", box, "ProxyJump loops"},
		{"\nPort many", box, "config:2: port"},
		{"StrictHostKeyChecking maybe", box, "must be one of"},
		{"ConnectTimeout soon", box, "must be a time"},
		{"IdentityFile ~/%Z", box, "%Z"},
		{"UserKnownHostsFile hosts", box, "must start with /"},
		{`User "open`, box, "not closed"},
		{"User", box, "has no value"},
	} {
		r, err := routeFor(newHome(t, map[string]string{"config": c.config, "conf.d/a": "User included"}), c.settings)
		if isRoute := strings.Contains(c.want, "@"); isRoute && r.String() != c.want || !isRoute && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q with %v: got %q and error %v, want %s", c.config, c.settings, r, err, c.want)
		}
	}
}

func TestConfigAgreesWithOpenSSH(t *testing.T) {
	openssh, err := exec.LookPath("ssh")
	if err != nil {
		t.Skip(err)
	}
	home := newHome(t, map[string]string{"config": `
		Host web? !web3 # a comment
			HostName %h.Example.test
			User "deploy"
		Match host *.example.test user deploy
			Port = 2200
		Match !originalhost web1,db* host *
			Port 2201
			ConnectTimeout 1m
		Host db1 "web3"
			User 'dba'
			Port 2202
		Match all
			User anyone
			ConnectTimeout 7`})
	for _, alias := range []string{"web1", "web2", "web3", "web10", "db1", "db2"} {
		cmd := exec.Command(openssh, "-G", "-F", filepath.Join(home, ".ssh", "config"), alias)
		cmd.Env = []string{"HOME=" + home}
		theirs, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		r, err := routeFor(home, map[string]any{"host": alias})
		if err != nil {
			t.Fatal(err)
		}
		for name, value := range map[string]any{"hostname": r[0].host, "user": r[0].user, "port": r[0].port, "connecttimeout": r[0].connectTimeout.Seconds()} {
			if !strings.Contains("\n"+string(theirs), fmt.Sprintf("\n%s %v\n", name, value)) {
				t.Errorf("%s: ssh does not have %s %v", alias, name, value)
			}
		}
	}
}
