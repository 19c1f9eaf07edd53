// Package jailkind gives tests each kind of jail. It forbids namespaces as a container does, with
// seccomp, so that hermbox's own probe chooses the Landlock-only kind.
package jailkind

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Both runs a test as two subtests, one for each kind. The second runs in a new process, so
// whatever comes before the call runs twice.
func Both(t *testing.T, test func(t *testing.T, full bool)) {
	t.Run("full", func(t *testing.T) {
		t.Parallel()
		test(t, true)
	})
	t.Run("landlock-only", func(t *testing.T) {
		t.Parallel()
		LandlockOnly(t, func(t *testing.T) { test(t, false) })
	})
}

// LandlockOnly runs the calling test again in a process that cannot make namespaces, and there calls test.
func LandlockOnly(t *testing.T, test func(*testing.T)) { Rerun(t, "NO_NAMESPACES", Start, test) }

// Rerun runs the calling test again in a process that start starts, and there calls test. Calls may
// be nested, if their names differ.
func Rerun(t *testing.T, name string, start func(*exec.Cmd) error, test func(*testing.T)) {
	variable := "HERMBOX_TEST_" + name
	if os.Getenv(variable) != "" {
		test(t)
		return
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+pattern, "-test.v", "-test.timeout=10m")
	var output bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), variable+"=1"), &output, &output
	err := start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	switch text := output.String(); {
	case err == nil && strings.Contains(text, "--- SKIP: "+t.Name()):
		t.Skip(text)
	case err != nil || !strings.Contains(text, "--- PASS: "+t.Name()+" "):
		progress := regexp.MustCompile(`(?m)^ *(=== (RUN|PAUSE|CONT)|--- PASS).*\n`)
		t.Errorf("with %s: %v\n%s", variable, err, progress.ReplaceAllString(text, ""))
	}
}

// Start starts a program that, with its descendants, cannot make namespaces.
func Start(cmd *exec.Cmd) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that nothing else runs under the filter
		err := forbidNamespaces()
		if err == nil {
			err = cmd.Start()
		}
		done <- err
	}()
	return <-done
}

func forbidNamespaces() error {
	const (
		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equals = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		hasBit = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
		ret    = unix.BPF_RET | unix.BPF_K

		number, firstArgument = 0, 16
	)
	filter := []unix.SockFilter{
		{Code: load, K: number},
		{Code: equals, K: unix.SYS_CLONE3, Jf: 1},
		{Code: ret, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: equals, K: unix.SYS_CLONE, Jt: 1},
		{Code: equals, K: unix.SYS_UNSHARE, Jf: 3},
		{Code: load, K: firstArgument},
		{Code: hasBit, K: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, Jf: 1},
		{Code: ret, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: ret, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
