package tests

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/builtin/ssh"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// An sshUser is a user of the test server, with a resident runtime.
type sshUser struct {
	*testenv.User
	server *testhost.Server
	rt     *runtime.Runtime
}

// newSSHUser takes further keys of terminal, one to a line.
func newSSHUser(t testing.TB, keys ...string) *sshUser {
	u := &sshUser{server: testhost.SSH(t), User: testenv.NewUser(t)}
	u.set(keys...)
	u.rt = u.Open(ssh.New())
	return u
}

func (u *sshUser) set(keys ...string) { u.Configure(withKeys(u.server.Config("tester"), keys)) }

// useAlias leaves everything to ~/.ssh/config, which gets these lines before its defaults.
func (u *sshUser) useAlias(lines string) {
	needOpenSSH(u.T)
	u.Configure("terminal: {backend: ssh, ssh_host: box}\n")
	u.Write(u.Home+"/.ssh/config", fmt.Sprintf("%s\nHost *\n HostName 127.0.0.1\n Port %d\n User tester\n IdentityFile %s\n", lines, u.server.Port, u.server.KeyFile))
}

// viaRelay sends the alias through a relay.
func (u *sshUser) viaRelay(lines string) *testhost.Relay {
	relay := testhost.NewRelay(u.T, "tcp", u.server.Address)
	u.useAlias("Port " + strings.TrimPrefix(relay.Address, "127.0.0.1:") + "\n" + lines)
	return relay
}

func (u *sshUser) prints(text, want string) {
	u.T.Helper()
	wantOutput(u.T, attempt(u.rt, "", text), want)
}

// afresh runs a command over a connection of its own.
func (u *sshUser) afresh(text string) runtime.Result {
	rt := must(runtime.Open(u.Options(ssh.New())))
	defer rt.Close()
	return attempt(rt, "", text)
}

func TestSSHConforms(t *testing.T) {
	t.Parallel()
	conformOrSample(t, newSSHUser(t).rt, "ssh")
}

func TestSSHServesFiftySessions(t *testing.T) {
	t.Parallel()
	keepTheirOwnState(t, newSSHUser(t).rt)
}

func TestSSHLoginShellsAndBanners(t *testing.T) {
	t.Parallel()
	for account, shell := range map[string]string{"noisy": "bash", "fish": "fish", "tcsh": "tcsh"} {
		t.Run(account, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			u := newSSHUser(t, "ssh_user: "+account)
			home := u.server.Home(account)
			result := attempt(u.rt, "", `v=1; printf %s "$v $PWD ${SHELL##*/}"; cd /tmp && printf ' ok'`)
			if result.Stdout != "1 "+home+" "+shell+" ok" || result.Stderr != "" {
				t.Errorf("got %+v, error %v", result, result.Error)
			}

			b, sandbox := ssh.New(), u.directly(account)
			defer b.Cleanup(t.Context(), sandbox) //nolint:errcheck // it only hangs up
			if created := must(b.Create(t.Context(), sandbox)); created.Home != home {
				t.Errorf("the home is %q", created.Home)
			}
			const word = `it's a\b\\ "$HOME" !x (y) {a,b} * ~ 日本 \`
			status, printed := u.execute(b, sandbox, "printf", "<%s><%s>", word, "")
			if status != 0 || !strings.HasSuffix(printed, "<"+word+"><>") || strings.Contains(printed, "Welcome") != (account == "noisy") {
				t.Errorf("status %d, output %q", status, printed)
			}
		})
	}
}

// A homeOnly is a host with no variable but HOME.
type homeOnly struct {
	backend.Host
	home string
}

func (h homeOnly) Getenv(name string) string  { return map[string]string{"HOME": h.home}[name] }
func (homeOnly) HelperEnv(...string) []string { return nil }
func (homeOnly) Configured(string) bool       { return true }
func (homeOnly) Progress(string)              {}

// directly returns what it takes to call the backend with no runtime.
func (u *sshUser) directly(account string) backend.Sandbox {
	settings := map[string]any{"host": "127.0.0.1", "port": u.server.Port, "user": account, "key": u.server.KeyFile}
	return backend.Sandbox{Sandbox: abi.Sandbox{Settings: settings}, Host: homeOnly{home: u.Home}}
}

func (u *sshUser) execute(b backend.Backend, sandbox backend.Sandbox, argv ...string) (status int, stdout string) {
	null, printed := must(os.OpenFile(os.DevNull, os.O_RDWR, 0)), must(os.Create(u.Root+"/printed"))
	defer null.Close()
	defer printed.Close()
	status = must(b.Execute(u.T.Context(), sandbox, backend.Command{Argv: argv, Files: []*os.File{null, printed, null}}))
	return status, string(must(os.ReadFile(printed.Name())))
}

func TestSSHReportsHowAProcessEnded(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	b, sandbox := ssh.New(), u.directly("tester")
	defer b.Cleanup(t.Context(), sandbox) //nolint:errcheck // it only hangs up
	for text, want := range map[string]int{`exit 255`: 255, `kill -9 $$`: 137, `sleep 900 & exit 3`: 3} {
		if status, printed := u.execute(b, sandbox, "sh", "-c", "head -c 3000000 /dev/zero; "+text); status != want || len(printed) != 3_000_000 {
			t.Errorf("%s: status %d after %d bytes", text, status, len(printed))
		}
	}
}

func TestSSHResolvesTheDirectoryThere(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	u.prints(`mkdir -p ~/'w x'`, "")
	for _, dir := range []string{"~/w x", "~tester/w x", "w x"} {
		u.set("cwd: '" + dir + "'")
		wantOutput(t, attempt(u.rt, dir, `pwd`), u.server.Home("tester")+"/w x")
	}
}

func TestSSHKeepsGuardsAndSecrets(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t, "env_passthrough: [MY_FLAG, SSH_KEY_PASSPHRASE]", "container_persistent: false")
	u.Write(u.Profile+"/.env", "MY_FLAG=on\nSIDE_TASK_API_KEY=canary-kept\nSSH_KEY_PASSPHRASE=canary-phrase\n")
	result := attempt(u.rt, "", `echo "$MY_FLAG ${SIDE_TASK_API_KEY-unset} ${SSH_KEY_PASSPHRASE-unset}"`)
	wantOutput(t, result, "on unset unset")
	wantNotice(t, result, "container_persistent is not applied")
	if verdict := must(u.rt.Session("").Check(runtime.Command{Text: "rm -rf src"})); verdict.Decision != "ask" {
		t.Errorf("got %+v", verdict)
	}
}

func TestSSHProxies(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	relay := testhost.NewRelay(t, "tcp", u.server.Address)
	u.useAlias("Host box\n ProxyJump gate,noisy@inner\n ForwardAgent yes\nHost gate\n Port " + strings.TrimPrefix(relay.Address, "127.0.0.1:"))
	result := u.afresh(`id -un`)
	wantOutput(t, result, "tester")
	if wantNotice(t, result, "not applied: forwardagent"); relay.Connections() != 1 {
		t.Errorf("%d connections reached the jump host", relay.Connections())
	}
	u.useAlias("Host box\n ProxyJump nobody-here@gate")
	wantFailure(t, u.afresh(`true`), abi.Denied, "nobody-here@")

	u.Write(u.Profile+"/.env", "OTHER_TOKEN=not-for-helpers\n")
	u.useAlias(`ProxyCommand bash -c 'echo "$$ %r $OTHER_TOKEN" >~/proxied; exec 3<>/dev/tcp/%h/%p; cat <&3 & exec cat >&3'`)
	wantOutput(t, u.afresh(`id -un`), "tester")
	pid, rest, _ := strings.Cut(string(must(os.ReadFile(u.Home+"/proxied"))), " ")
	if rest != "tester \n" || alive(pid) {
		t.Errorf("the proxy saw %q, or still runs", rest)
	}
	u.useAlias(`ProxyCommand sh -c 'echo no tunnel today >&2'`)
	wantFailure(t, u.afresh(`true`), abi.Unreachable, "no tunnel today")
	u.useAlias("ProxyCommand sleep 300\nConnectTimeout 1")
	wantFailure(t, u.afresh(`true`), abi.Unreachable, "no answer within 1s")
}

func TestSSHConnectionCut(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	relay := u.viaRelay("ServerAliveInterval 1\nServerAliveCountMax 2")
	u.prints(`cd "$(mktemp -d -p ~)"`, "")
	for range 20 {
		u.prints(`cat; true &`, "")
	}
	if relay.Connections() != 1 {
		t.Errorf("commands took %d connections", relay.Connections())
	}
	wantFailure(t, during(u.rt, `echo cut | tee -a log; sleep 300`, relay.Cut), abi.Unreachable, "was cut")
	wantFailure(t, during(u.rt, `echo muted | tee -a log; sleep 300`, relay.Mute), abi.Unreachable, "keepalives")
	u.prints(`cat log`, "cut\nmuted")
	for _, fault := range []func(){relay.Cut, relay.Mute} {
		fault()
		u.prints(`cat log`, "cut\nmuted")
	}
}

func TestSSHAfterHermboxIsKilled(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	timeoutOutlivesHermbox(t, u.User, u.rt)
}

func BenchmarkSSH(b *testing.B) {
	u := newSSHUser(b)
	client, err := exec.LookPath("ssh")
	if err != nil {
		b.Skip(err)
	}
	u.prints("true", "")
	openssh := func(args ...string) *exec.Cmd {
		cmd := exec.Command(client, append([]string{
			"-F", "/dev/null", "-i", u.server.KeyFile, "-p", fmt.Sprint(u.server.Port), "-oBatchMode=yes", "-oIdentityAgent=none",
			"-oUserKnownHostsFile=" + u.Home + "/.ssh/known_hosts", "-oUpdateHostKeys=no", "-oControlPath=" + u.Root + "/master",
			"-oControlMaster=auto", "-oControlPersist=60", "tester@127.0.0.1",
		}, args...)...)
		cmd.Env = u.Environ
		return cmd
	}
	if err := openssh("true").Run(); err != nil {
		b.Fatal(err)
	}
	defer openssh("-O", "exit").Run() //nolint:errcheck // the master also ends with the server
	baseline := func() { succeed(b, openssh("bash -c /bin/true")) }
	b.Run("resident", func(b *testing.B) { compare(b, func() { output(b, u.rt, "", "/bin/true") }, baseline) })
	b.Run("program", func(b *testing.B) {
		compare(b, func() { succeed(b, hermbox(u.User, "exec", "--", "/bin/true")) }, baseline)
	})
}
