package confine

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/runtime/backend"
)

// The test program is also "$probe" in a jail, where it tries what a shell cannot.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "try" {
		os.Exit(m.Run())
	}
	if err := try(os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit would wait for the race detector
}

func try(what string, args []string) error {
	switch what {
	case "serve": // for a minute, having made a file
		if _, err := net.Listen(args[0], args[1]); err != nil {
			return err
		}
		defer time.Sleep(time.Minute)
		return os.WriteFile(args[2], nil, 0o600)
	case "dial":
		_, err := net.Dial(args[0], args[1])
		return err
	case "pair": // a datagram pair can send to any address
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("x"), 0, &unix.SockaddrUnix{Name: args[0]})
	case "begin": // a command, in the jail of a supervisor's socket
		supervisor, err := dial(args[0])
		if err == nil {
			_, err = supervisor.ask(message{verb: sayBegin}, time.Minute)
		}
		return err
	case "truncate":
		return os.Truncate(args[0], 0)
	case "open-truncating":
		_, err := unix.Open(args[0], unix.O_RDONLY|unix.O_TRUNC, 0)
		return err
	case "attributes":
		return changeAttributes(args[0], args[1])
	case "rename": // mv would fall back to copying
		return unix.Rename(args[0], args[1])
	}
	return fmt.Errorf("no probe %q", what)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is a sandbox in a scratch directory, whose commands start in root/work.
type fixture struct {
	*testing.T
	jails   Jails
	sandbox backend.Sandbox
	access  *backend.Access
	root    string
	work    string
}

func newFixture(t *testing.T, pretend kernel) *fixture {
	if err := Probe().Err; err != nil {
		t.Skip(err)
	}
	root := must(filepath.EvalSymlinks(must(os.MkdirTemp("", "hb")))) // short enough for sockets
	f := &fixture{T: t, jails: Jails{pretend: pretend}, root: root, work: root + "/work"}
	f.sandbox.Dir, f.access = root+"/sandbox", &f.sandbox.Access
	f.access.Home, f.access.Temp = root+"/sandbox/home", root+"/sandbox/tmp"
	f.access.Read = []string{probeProgram()}
	f.access.Write = []string{f.work, f.access.Home, f.access.Temp}
	for _, dir := range f.access.Write {
		f.check(os.MkdirAll(dir, 0o755))
	}
	t.Cleanup(func() {
		f.check(f.jails.Stop(f.sandbox))
		f.check(os.RemoveAll(root))
	})
	return f
}

func newFullFixture(t *testing.T, pretend kernel) *fixture {
	f := newFixture(t, pretend)
	if Probe().Kind != Full {
		t.Skip("there is no full jail here: " + Probe().Why)
	}
	return f
}

func probeProgram() string { return must(filepath.EvalSymlinks(must(os.Executable()))) }

// onKernels runs a test with Landlock held to each version. Zero is the running one.
func onKernels(t *testing.T, versions []kernel, test func(*testing.T, kernel)) {
	for _, k := range versions {
		t.Run(fmt.Sprint("landlock-", k), func(t *testing.T) {
			t.Parallel()
			test(t, k)
		})
	}
}

// inOwnNamespaces runs a test as the given user of new user and mount namespaces.
func inOwnNamespaces(t *testing.T, uid int, test func(*testing.T)) {
	if Probe().Kind != Full {
		t.Skip("there are no namespaces here")
	}
	jailkind.Rerun(t, fmt.Sprint("AS_", uid), func(cmd *exec.Cmd) error {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Getegid(), Size: 1}},
		}
		return cmd.Start()
	}, test)
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(path, content string) {
	f.Helper()
	f.check(os.MkdirAll(filepath.Dir(path), 0o755))
	f.check(os.WriteFile(path, []byte(content), 0o644))
}

// replace writes a file by renaming, as editors and package managers do.
func (f *fixture) replace(path, content string, mode os.FileMode) {
	f.Helper()
	f.check(os.WriteFile(path+".new", []byte(content), mode))
	f.check(os.Rename(path+".new", path))
}

func (f *fixture) env() []string {
	return []string{
		"PATH=/usr/bin:/bin", "HOME=" + f.access.Home, "TMPDIR=" + f.access.Temp,
		"root=" + f.root, "probe=" + probeProgram() + " try",
	}
}

// try runs a script in the jail. Its output is that of the shell, and not of what outlives it.
func (f *fixture) try(script string) (output string, status int, err error) {
	end, err := f.jails.Begin(f.Context(), f.sandbox)
	if err != nil {
		return "", 0, err
	}
	defer end()
	log, null := must(os.CreateTemp(f.root, "log")), must(os.Open(os.DevNull))
	defer log.Close()
	defer null.Close()
	f.check(os.Remove(log.Name()))
	status, err = f.jails.Run(f.Context(), f.sandbox, backend.Command{
		Argv: []string{"/bin/bash", "-c", "cd $root/work || exit\n" + script}, Env: f.env(),
		Files: []*os.File{null, log, log}, Started: func(int) {},
	})
	return strings.TrimSpace(string(must(io.ReadAll(io.NewSectionReader(log, 0, 1<<20))))), status, err
}

// works runs a script that must succeed in the jail, and returns its output.
func (f *fixture) works(script string) string {
	f.Helper()
	output, status, err := f.try(script)
	if status != 0 || err != nil {
		f.Errorf("%s: status %d, %v: %s", script, status, err, output)
	}
	return output
}

func (f *fixture) prints(script, want string) {
	f.Helper()
	if got := f.works(script); got != want {
		f.Errorf("%s: got %q, want %q", script, got, want)
	}
}

// fails runs scripts that must fail in the jail, and not for want of a program.
func (f *fixture) fails(scripts ...string) {
	f.Helper()
	for _, script := range scripts {
		if output, status, err := f.try(script); status == 0 || status == 127 || err != nil {
			f.Errorf("%s: status %d, %v: %s", script, status, err, output)
		}
	}
}

// worksOutside runs scripts that must succeed without a jail.
func (f *fixture) worksOutside(scripts ...string) {
	f.Helper()
	for _, script := range scripts {
		cmd := exec.Command("/bin/bash", "-c", script)
		cmd.Env, cmd.Dir = f.env(), f.work
		if output, err := cmd.CombinedOutput(); err != nil {
			f.Errorf("outside the jail, %s: %v: %s", script, err, output)
		}
	}
}

// stops runs scripts that must fail in the jail and then, as the control, succeed outside it.
func (f *fixture) stops(scripts ...string) {
	f.Helper()
	f.fails(scripts...)
	f.worksOutside(scripts...)
}

func (f *fixture) need(programs ...string) {
	f.Helper()
	for _, program := range programs {
		if _, err := os.Stat("/usr/bin/" + program); err != nil {
			f.Skip(err)
		}
	}
}

func (f *fixture) await(what string, happened func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatal("gave up waiting until " + what)
		}
	}
}

func (f *fixture) awaitFile(path string) {
	f.Helper()
	f.await(path+" exists", func() bool { return exists(path) })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// listen serves a socket outside the jail, and returns its address.
func (f *fixture) listen(network, address string) string {
	if network == "unixgram" {
		conn := must(net.ListenPacket(network, address))
		f.Cleanup(func() { conn.Close() })
		return address
	}
	listener := must(net.Listen(network, address))
	f.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

// serve starts a server in the jail.
func (f *fixture) serve(network, address string) {
	f.Helper()
	f.works(fmt.Sprintf(`rm -f up; $probe serve %s %s up &
		until [ -e up ]; do kill -0 $! && sleep 0.01 || exit; done`, network, address))
}

// supervisor returns the pid of the jail's supervisor, or zero.
func (f *fixture) supervisor() (pid int) {
	for _, file := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		command, _ := os.ReadFile(file)
		if strings.HasPrefix(string(command), supervisorName+"\x00"+f.sandbox.Dir+"/") {
			must(fmt.Sscanf(file, "/proc/%d/", &pid))
		}
	}
	return pid
}

func isRunning(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
