package tests

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

// TestOldKernel boots Debian 12's Linux 6.1, which has Landlock 2, and runs the built program there as an ordinary
// user. Each run takes seconds under emulation, so one run makes many checks.
func TestOldKernel(t *testing.T) {
	if !testenv.Thorough() {
		t.Skip("it takes minutes: set HERMBOX_TEST_THOROUGH=1")
	}
	programs := []string{"apparmor_parser", "git", "perl", "script", "setpriv"}
	testhost.NeedVM(t, programs...)
	t.Parallel()
	for _, pkg := range []string{
		"../cmd/hermbox", "../internal/testing/hog", "./testdata/probe", "./testdata/landlock1",
	} {
		programs = append(programs, program(t, pkg))
	}
	vm := testhost.BootVM(t, append(programs, compiledJail(t))...)
	guest{t: t, vm: vm}.asRoot(guestSetUp)

	// step gives a test a new jail. prefix runs as root, and wrapper as the user.
	step := func(name, prefix, wrapper string, test func(guest)) {
		t.Run(name, func(t *testing.T) {
			g := guest{t: t, vm: vm, prefix: prefix, wrapper: wrapper}
			g.asRoot(guestReset)
			test(g)
		})
	}
	step("full", "", "", func(g guest) {
		g.check(ordinaryWork, privateWork, guards, fullGuards)
		g.says("doctor", "a full jail", "ran on jail")
		g.says("status", "no cgroup is delegated")
		g.checkProtection()
		g.checkLimits(`("hog", `)
	})
	step("cgroup", "echo $$ >/sys/fs/cgroup/user/session/cgroup.procs", "", guest.checkCgroup)
	step("Landlock 1", "", "landlock1", func(g guest) { g.check(ordinaryWork, privateWork, guards, fullGuards) })
	// Ubuntu 24.04 lets a namespace be made, and then lets nothing be done in it.
	step("restricted by AppArmor", "echo exec restricted >/proc/self/attr/exec", "", func(g guest) {
		g.check(ordinaryWork, guards)
		g.says("doctor", "Landlock-only", "ran on jail")
	})
	const noNamespaces = "echo 0 >/proc/sys/user/max_user_namespaces"
	step("no namespaces", noNamespaces, "", func(g guest) {
		g.check(ordinaryWork, guards)
		g.checkProtection()
		g.checkLimits(`("hog", `)
	})
	step("no namespaces and Landlock 1", noNamespaces, "landlock1", func(g guest) {
		if result := g.exec("touch ran"); result.Error == nil || !strings.Contains(result.Error.Message, "too old") {
			g.t.Errorf("got %+v", result)
		}
		g.asRoot("[ ! -e /home/tester/project/ran ]")
	})
}

// compiledJail returns an archive of the jail's plugin as native code, which the guest would be slow to make.
func compiledJail(t *testing.T) string {
	u := testenv.NewUser(t)
	u.CompileAlone()
	output(t, u.Open(), "jail", "true")
	archive := u.Root + "/compiled.tar"
	noError(t, exec.Command("tar", "-cf", archive, "-C", u.Profile, "hermbox/compiled").Run())
	return archive
}

const guestSetUp = `
[[ $(uname -r) == 6.1.* ]]
mkdir -p /home/tester/.hermes /sys/fs/cgroup/user/session
tar -xf /bin/compiled.tar -C /home/tester/.hermes
for dir in /sys/fs/cgroup{,/user}; do echo +memory +pids >$dir/cgroup.subtree_control; done
chown -R tester /sys/fs/cgroup/user
apparmor_parser --skip-cache --quiet <<<'profile restricted flags=(attach_disconnected) {
	file, network, signal, ptrace, unix, capability sys_admin, capability setuid, capability setgid,
}'`

// guestReset ends the jail of the step before.
const guestReset = `
kill -9 $(pgrep -u tester) 2>/dev/null || true
cd /home/tester
shopt -s extglob
rm -rf project .hermes/config.yaml .hermes/hermbox/!(compiled)
git init -q project 2>/dev/null
mkdir -p project/.git/hooks
echo private >secret
chown -R tester: .`

// A guestCheck is a command that succeeds outside the jail.
type guestCheck struct {
	name, text string
	allowed    bool
}

var (
	ordinaryWork = []guestCheck{
		{"rename across directories", `mkdir -p a b && touch a/f && perl -e 'rename "a/f", "b/f" or die'`, true},
		{"empty a file of the project", "echo x >f && : >f && [ ! -s f ]", true},
		{"commit", "touch g && git add g && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m g", true},
		{"make a temporary file", "mktemp", true},
	}
	privateWork = []guestCheck{
		{"serve on the loopback", "probe serve tcp 127.0.0.1:8000 && probe serve tcp '[::1]:8000'", true},
		{"serve on a Unix socket", "rm -f /tmp/s && probe serve unix /tmp/s", true},
		{"write to /tmp and /dev/shm", "touch /tmp/f /dev/shm/f", true},
		{"use a terminal", "SHELL=/bin/sh script -qec '[ -t 0 ]' /dev/null", true},
		{"truncate a file of the project", "echo x >f && probe truncate f", true},
	}
	guards = []guestCheck{
		{"read the home", "cat /home/tester/secret", false},
		{"write to the home", "echo x >/home/tester/new", false},
		{"truncate a file there", "probe truncate /home/tester/secret", false},
		{"truncate it with O_RDONLY|O_TRUNC", `perl -e 'sysopen F, "/home/tester/secret", 512 or die'`, false},
	}
	fullGuards = []guestCheck{
		{"change its mode", "chmod 600 /home/tester/secret", false},
		{"see another process", "grep -q '/[s]erve' /proc/[0-9]*/cmdline", false},
	}
)

// A guest is the user tester in the virtual machine.
type guest struct {
	t               *testing.T
	vm              *testhost.VM
	prefix, wrapper string
}

func (g guest) asRoot(script string) string {
	g.t.Helper()
	output, status := g.vm.Run(g.t, "set -e\n"+script)
	if status != 0 {
		g.t.Fatalf("%s: status %d\n%s", script, status, output)
	}
	return strings.TrimSpace(output)
}

// run runs a program in the project, and returns what it printed.
func (g guest) run(argv ...string) string {
	g.t.Helper()
	line := "exec setpriv --reuid 1000 --regid 1000 --clear-groups env -i PATH=/usr/bin:/bin HOME=/home/tester " +
		g.wrapper
	for _, word := range argv {
		line += " " + must(syntax.Quote(word, syntax.LangBash))
	}
	output, _ := g.vm.Run(g.t, "cd /home/tester/project\n"+g.prefix+"\n"+line)
	return output
}

func (g guest) exec(text string) (result runtime.Result) {
	g.t.Helper()
	output := g.run("hermbox", "exec", "--approve", "--json", "--", text)
	if err := json.NewDecoder(strings.NewReader(output)).Decode(&result); err != nil {
		g.t.Fatalf("%s: %v\n%s", text, err, output)
	}
	return result
}

// check runs commands in the jail, and then outside it as the control.
func (g guest) check(lists ...[]guestCheck) {
	g.t.Helper()
	var script, inside, outside strings.Builder
	for _, list := range lists {
		for _, c := range list {
			fmt.Fprintf(&script, "if (%s) >&2; then echo '%s: true'; else echo '%[2]s: false'; fi\n", c.text, c.name)
			fmt.Fprintf(&inside, "%s: %v\n", c.name, c.allowed)
			fmt.Fprintf(&outside, "%s: true\n", c.name)
		}
	}
	if result := g.exec(script.String()); result.Stdout != inside.String() {
		g.t.Errorf("in the jail: %+v\nwant:\n%s", result, &inside)
	}
	g.asRoot("grep -qx private /home/tester/secret")
	if got := g.run("bash", "-c", "exec 2>/dev/null\n"+script.String()); got != outside.String() {
		g.t.Errorf("the control:\n%s", got)
	}
}

func (g guest) says(command string, words ...string) {
	g.t.Helper()
	output := g.run("hermbox", command)
	for _, word := range words {
		if !strings.Contains(output, word) {
			g.t.Errorf("%s does not say %q:\n%s", command, word, output)
		}
	}
}

// checkProtection looks at what is in effect afterwards, since a write may be prevented or undone.
func (g guest) checkProtection() {
	g.t.Helper()
	const plant = "echo 'touch ran' >.git/hooks/pre-commit; git config core.fsmonitor 'touch ran'; echo x >.envrc"
	const count = "(ls .git/hooks/pre-commit .envrc; git config core.fsmonitor) 2>/dev/null | wc -l"
	result := g.exec(plant)
	if got := g.run("bash", "-c", count); got != "0\n" {
		g.t.Errorf("%q changes are in effect after %+v", got, result)
	}
	if got := g.run("bash", "-c", plant+"; "+count); got != "3\n" {
		g.t.Errorf("the control made %q changes", got)
	}
}

// checkLimits takes words that the notice of a kill for memory must have.
func (g guest) checkLimits(killed string) {
	g.t.Helper()
	bystander := g.exec("hog private 100 0s >&2 && hog threads 80 0s >&2 && { sleep 600 >/dev/null 2>&1 & echo $!; }")
	if bystander.ExitCode != 0 {
		g.t.Fatalf("the control: %+v", bystander)
	}
	g.asRoot("echo 'terminal: {jail_memory: 64, jail_processes: 40}' >/home/tester/.hermes/config.yaml")
	result := g.exec("hog private 100 1m >&2; echo $?; hog threads 80 1m >&2; echo $?; kill -0 " + bystander.Stdout)
	if result.Stdout != "137\n137\n" || result.ExitCode != 0 {
		g.t.Errorf("got %+v", result)
	}
	for _, words := range []string{killed, "terminal.jail_memory", "terminal.jail_processes"} {
		if !strings.Contains(strings.Join(result.Notices, "\n"), words) {
			g.t.Errorf("no %q in %q", words, result.Notices)
		}
	}
}

func (g guest) checkCgroup() {
	g.says("status", "in a cgroup")
	g.checkLimits("its largest process was killed")
	const cgroup = "/sys/fs/cgroup/user/hermbox-jail-*"
	if got := g.asRoot("cat " + cgroup + "/{memory,pids}.max"); got != "67108864\n168" {
		g.t.Errorf("the cgroup's limits are %q", got)
	}

	// With the supervisor suspended, only the kernel can stop these.
	g.exec(`mkfifo go ended
		(read <go; hog private 100 0s; A=$?; hog threads 300 0s; echo $A $? >ended) >/dev/null 2>&1 &`)
	got := g.asRoot(`cd /home/tester/project; supervisor=$(basename ` + cgroup + ` | cut -d- -f3)
		kill -STOP $supervisor; echo >go; cat ended; kill -CONT $supervisor`)
	if got != "137 2" {
		g.t.Errorf("the hogs ended with %q", got)
	}
	if result := g.exec("true"); !strings.Contains(strings.Join(result.Notices, ""), "terminal.jail_memory") {
		g.t.Errorf("after the kernel's kill: %+v", result)
	}
	g.run("hermbox", "sessions", "close", "--all", "default")
	g.asRoot("! ls -d " + cgroup)
}
