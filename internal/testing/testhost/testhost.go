// Package testhost gives tests a real Docker engine, Podman and a real OpenSSH server.
//
// Each starts when first asked for, serves the whole test binary, and ends with it,
// however that ends. They run in namespaces of their own, which takes root on Linux;
// elsewhere, or without the programs, the test is skipped.
package testhost

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// supervisor runs a server while its input is open, and stops or starts it at a word.
// It is the first process of its namespace, so all that the server started ends with it. Unlike dash, bash
// reaps orphans while it reads, and thousands of them would slow every test that searches /proc.
const supervisor = `
mount -t tmpfs tmpfs /run && eval "$SETUP" || exit
"$@" </dev/null &
while read -r word; do
	case $word in
	stop) kill $! && wait $!; touch stopped ;;
	start) rm stopped; "$@" </dev/null & ;;
	esac
done
kill $! && wait $!`

// A peer is a supervised server with a directory of its own.
type peer struct {
	dir string
	// cmd is kept so that the pipe to it stays open until this process ends.
	cmd     *exec.Cmd
	control io.Writer
}

func newPeer() (*peer, error) {
	dir, err := os.MkdirTemp("/tmp", "hermbox-") // a socket's path must be short
	if err != nil {
		return nil, err
	}
	return &peer{dir: dir}, os.Chmod(dir, 0o755)
}

// start runs setup and then the server. Its directory goes when it ends.
func (p *peer) start(unshareFlags, setup string, server ...string) (err error) {
	// The outer shell holds the test's stderr, so `go test` waits for the tidying up.
	const outer = `trap '' INT HUP; unshare --mount --pid --fork --kill-child --mount-proc $FLAGS bash -c "$0" sh ` +
		`"$@" >log 2>&1; cd / && rm -rf "$HOME"`
	p.cmd = exec.Command("sh", append([]string{"-c", outer, supervisor}, server...)...)
	p.cmd.Env = []string{"PATH=" + searchPath(), "HOME=" + p.dir, "SETUP=" + setup, "FLAGS=" + unshareFlags}
	p.cmd.Dir, p.cmd.Stderr = p.dir, os.Stderr
	if p.control, err = p.cmd.StdinPipe(); err != nil {
		return err
	}
	return p.cmd.Start()
}

// await polls until ready succeeds, and otherwise returns its error with the server's log.
func (p *peer) await(ready func() error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		err := ready()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(p.dir + "/log") // there is none if the supervisor has given up
			return fmt.Errorf("%w\n%s", err, log)
		}
	}
}

func searchPath() string { return os.Getenv("PATH") + ":/usr/sbin:/sbin" }

// find returns a program's path, or "".
func find(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	for _, dir := range filepath.SplitList(searchPath()) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

// need skips the test unless a peer with these programs can be started.
func need(t testing.TB, programs ...string) {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skipf("starting %s for tests takes root on Linux", programs[0])
	}
	for _, name := range append(programs, "unshare") {
		if find(name) == "" {
			t.Skipf("%s is not installed", name)
		}
	}
	probe := exec.Command(find("unshare"), "--mount", "--pid", "--net", "--fork", "--mount-proc", "true")
	if output, err := probe.CombinedOutput(); err != nil {
		t.Skipf("this machine allows no namespaces: %s", strings.TrimSpace(string(output)))
	}
}
