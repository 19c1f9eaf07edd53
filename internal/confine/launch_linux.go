package confine

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/runtime/backend"
)

// thisProgram names the running executable even if it has been deleted or replaced.
const thisProgram = "/proc/self/exe"

// launchKeeper starts a keeper that accepts connections on listener.
//
// Every limit used here belongs to a thread and passes to its children, so the
// keeper is confined from its first instruction.
func (k kernel) launchKeeper(access backend.Access, listener *os.File) error {
	keeper := &exec.Cmd{
		Path: thisProgram, Args: []string{keeperName}, Env: []string{}, Dir: "/",
		ExtraFiles:  []*os.File{listener},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err := onDoomedThread(func() error {
		if err := k.confineThread(access); err != nil {
			return err
		}
		return keeper.Start()
	})
	if err != nil {
		return fmt.Errorf("confining commands: %w", err)
	}
	go keeper.Wait() //nolint:errcheck // it is only reaped; clients notice its death
	return nil
}

func (k kernel) confineThread(access backend.Access) error {
	if err := mountReadOnly(access.Write); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if err := k.restrictFiles(access); err != nil {
		return err
	}
	// Under no_new_privs, not even root gets these back at exec.
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	return k.filter(access.Network).install()
}

// onDoomedThread runs f on a thread of its own, and returns when that thread no
// longer exists. While it does, a process confined along with it could trace it and
// so reach all of this process's memory.
func onDoomedThread(f func() error) error {
	type outcome struct {
		thread int
		err    error
	}
	done := make(chan outcome)
	go func() {
		runtime.LockOSThread() // Go ends a thread whose goroutine returns while locked
		if unix.Gettid() != os.Getpid() {
			done <- outcome{unix.Gettid(), f()}
			return
		}
		// Go never ends the main thread. Holding it makes the next try get another.
		defer runtime.UnlockOSThread()
		done <- outcome{err: onDoomedThread(f)}
	}()
	result := <-done
	for result.thread != 0 && unix.Tgkill(os.Getpid(), result.thread, 0) == nil {
		time.Sleep(20 * time.Microsecond)
	}
	return result.err
}
