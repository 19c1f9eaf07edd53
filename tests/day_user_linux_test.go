package tests

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// A developer is an ordinary user with a well-used home, on a machine of their own: namespaces
// with no network, and their own /home, /tmp and passwd. Any two have the same paths.
type developer struct {
	t   *testing.T
	dir string // holds their home and their /tmp
	pid int    // of a process in their mount and network namespaces
}

const (
	developerHome = "/home/ada"
	developerID   = "4242"
	dayCanary     = "Zq7Kx9Vw2Jp4Xr8T"
	systemPath    = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
)

var developerEnv = []string{
	"HOME=" + developerHome, "USER=ada", "LOGNAME=ada", "SHELL=/bin/bash", "TERM=xterm", "LANG=C.UTF-8", "TZ=JST-9",
	"GITHUB_TOKEN=" + dayCanary, "DATABASE_URL=postgres://ada:" + dayCanary + "@db.invalid/shop",
	"HERMES_MANAGED_DIR=/home/managed",
	strings.ReplaceAll("PATH=~/bin:~/.local/bin:~/.pyenv/shims:~/.pyenv/bin:~/.nvm/versions/node/v2/bin:"+
		"~/.npm-global/bin:~/.cargo/bin:~/.local/go/bin:~/go/bin:~/.acme/bin:~/other/bin:",
		"~", developerHome) + systemPath,
}

// developerMachine runs in the new namespaces until its input ends. It puts this machine's Go and
// Node.js in the home, where their installers would.
const developerMachine = `
	ip link set lo up
	bind() { if [ -d "$1" ]; then mkdir -p "$2"; else mkdir -p "${2%/*}"; touch "$2"; fi; mount --bind "$1" "$2"; }
	nvm=home/ada/.nvm/versions/node/v2
	mkdir -p tmp $nvm/bin home/ada/.local/go home/ada/.hermes/hermbox home/managed; chmod 1777 tmp
	for file in passwd group hosts; do cp /etc/$file .; done
	echo "ada:x:$ID:$ID:Ada:/home/ada:/bin/bash" >>passwd; echo "ada:x:$ID:" >>group
	echo "127.0.1.1 $(hostname)" >>hosts
	chmod 644 passwd group hosts; chown -R "$OWNER" home/ada
	[ -z "$GO" ] || bind "$GO" home/ada/.local/go
	case $NODE in
	"") ;;
	/usr/*) bind "$NODE" $nvm/bin/node ;;
	*) bind "${NODE%/bin/node}" $nvm ;;
	esac
	bind "$PROGRAM" home/hermbox
	for file in passwd group hosts; do mount --bind $file /etc/$file; done
	mount --rbind home /home; mount --bind tmp /tmp; mount -t tmpfs none /dev/shm
	echo ready; while read -r _; do :; done`

func newDeveloper(t *testing.T) *developer {
	flags, owner := []string{"--mount", "--net", "--ipc", "--pid", "--kill-child", "--mount-proc"}, developerID
	if os.Geteuid() != 0 {
		flags, owner = append(flags, "--map-root-user"), "0"
	}
	for _, name := range []string{"git", "ip", "nsenter", "setpriv"} {
		if _, err := exec.LookPath(name); err != nil {
			t.Skip(name + " is not installed")
		}
	}
	if output, err := exec.Command("unshare", append(flags, "true")...).CombinedOutput(); err != nil {
		t.Skipf("namespaces cannot be made here: %v: %s", err, output)
	}

	d := &developer{t: t, dir: t.TempDir()}
	if err := txtar.Write(developerFiles(), d.dir+developerHome); err != nil {
		t.Fatal(err)
	}
	goRoot, _ := exec.Command("go", "env", "GOROOT").Output() // without it, its jobs are skipped
	node, _ := exec.LookPath("node")                          // likewise
	node, _ = filepath.EvalSymlinks(node)
	machine := exec.Command("unshare", append(flags, "sh", "-ec", developerMachine)...)
	machine.Dir, machine.Stderr = d.dir, os.Stderr
	machine.Env = []string{
		"PATH=" + systemPath, "ID=" + developerID, "OWNER=" + owner + ":" + owner,
		"PROGRAM=" + program(t, "../cmd/hermbox"),
		"GO=" + strings.TrimSpace(string(goRoot)), "NODE=" + strings.TrimPrefix(node, "."),
	}
	input, output := must(machine.StdinPipe()), must(machine.StdoutPipe())
	if err := machine.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// The end of its first process ends all others.
		input.Close()
		_ = machine.Wait()
		_ = exec.Command("chmod", "-R", "u+w", d.dir).Run() // for Go's module cache; the removal reports a failure
	})
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatalf("setting up the developer's machine: %v", err)
	}
	d.pid = machine.Process.Pid
	d.must("..", "bash", "setup.sh")
	return d
}

func developerFiles() *txtar.Archive {
	text := must(os.ReadFile("testdata/day/home.txtar"))
	return txtar.Parse(bytes.ReplaceAll(text, []byte("@CANARY@"), []byte(dayCanary)))
}

// command returns a run of a program by the developer, in a directory under ~/work.
func (d *developer) command(dir string, args ...string) *exec.Cmd {
	enter := []string{
		"--target", strconv.Itoa(d.pid), "--mount", "--net", "--ipc",
		fmt.Sprintf("--pid=/proc/%d/ns/pid_for_children", d.pid),
	}
	if os.Geteuid() == 0 {
		enter = append(enter, "setpriv", "--reuid="+developerID, "--regid="+developerID, "--clear-groups")
	} else {
		enter = append(enter, "--user", "--preserve-credentials",
			"unshare", "--map-user="+developerID, "--map-group="+developerID)
	}
	env := []string{"env", "-C", filepath.Join(developerHome, "work", dir)}
	cmd := exec.CommandContext(d.t.Context(), "nsenter", slices.Concat(enter, env, args)...)
	cmd.Env = developerEnv
	return cmd
}

// A dayOutcome is how a job ended. Stderr is what hermbox adds, since a job's own goes to stdout.
type dayOutcome struct {
	stdout, stderr string
	status         int
}

func (d *developer) run(dir string, args ...string) dayOutcome {
	var stdout, stderr strings.Builder
	cmd := d.command(dir, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return dayOutcome{stderr: err.Error(), status: -1}
	}
	return dayOutcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (d *developer) must(dir string, args ...string) string {
	d.t.Helper()
	outcome := d.run(dir, args...)
	if outcome.status != 0 {
		d.t.Fatalf("%v: %+v", args, outcome)
	}
	return strings.TrimSpace(outcome.stdout)
}

// lacks returns the first of the programs that the developer does not have, or "".
func (d *developer) lacks(programs string) string {
	if programs == "" {
		return ""
	}
	const script = `for p in $0; do command -v $p >/dev/null || { printf $p; break; }; done`
	return d.run("", "sh", "-c", script, programs).stdout
}

// seed copies a directory's contents to a path of the developer's.
func (d *developer) seed(from, to string) {
	d.t.Helper()
	pack := exec.Command("tar", "-C", from, "-c", ".")
	unpack := d.command("", "sh", "-c", `mkdir -p "$0" && tar -C "$0" -x`, to)
	unpack.Stdin = must(pack.StdoutPipe())
	if err := pack.Start(); err != nil {
		d.t.Fatal(err)
	}
	output, err := unpack.CombinedOutput()
	if err := errors.Join(err, pack.Wait()); err != nil {
		d.t.Fatalf("copying %s: %v\n%s", from, err, output)
	}
}
