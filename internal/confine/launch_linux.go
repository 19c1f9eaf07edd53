package confine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
)

// openJail starts the keeper of the best jail that can be had. Nothing is inferred from versions or
// settings: it tries each way in turn, and the keeper tries what it needs before it answers.
func openJail(k kernel, network bool) (*jail, error) {
	if auditArch() == 0 {
		return nil, abi.Errorf(abi.Unsupported, "commands can be confined on amd64 and arm64 only").
			WithHint("use such a machine, or choose another backend")
	}
	j, whyNotFull := openFull(k, network)
	if whyNotFull == nil {
		return j, adoptOrphans()
	}
	for _, shortage := range []error{unix.EAGAIN, unix.ENOMEM, unix.EMFILE, unix.ENFILE, os.ErrDeadlineExceeded} {
		if errors.Is(whyNotFull, shortage) {
			return nil, whyNotFull // it may pass, and is no reason to settle for less
		}
	}
	if k < withRename {
		return nil, abi.Errorf(abi.Unsupported,
			"commands cannot be confined here: there are no namespaces (%v), and Landlock is absent or too old",
			whyNotFull).
			WithHint("allow user namespaces, use Linux 5.19 or later with landlock in lsm=, or choose another backend")
	}
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	j, err := openLandlockOnly(k, network)
	if err != nil {
		return nil, err
	}
	j.why = whyNotFull.Error()
	return j, nil
}

func openFull(k kernel, network bool) (*jail, error) {
	namespaces := uintptr(unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC)
	if !network {
		namespaces |= unix.CLONE_NEWNET
	}
	setUp := message{verb: saySetUp, fields: fields{}.set("kind", Full).set("landlock", k).set("network", network)}
	if sockets, err := os.Open("/proc/self/net/unix"); err == nil {
		defer sockets.Close()
		setUp.files = []int{int(sockets.Fd())}
	}
	try := func(attr syscall.SysProcAttr) (*jail, error) {
		j, err := launchKeeper(Full, attr, (*exec.Cmd).Start)
		if err != nil {
			return nil, fmt.Errorf("making namespaces: %w", err)
		}
		return j, j.setUp(setUp)
	}

	// Root seldom needs a user namespace, in which other users' files would seem to be nobody's.
	if os.Geteuid() == 0 {
		if j, err := try(syscall.SysProcAttr{Cloneflags: namespaces}); err == nil {
			return j, nil
		}
	}
	return try(syscall.SysProcAttr{
		Cloneflags:  namespaces | unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_DAC_OVERRIDE,
			unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE,
		},
	})
}

func openLandlockOnly(k kernel, network bool) (*jail, error) {
	// A keeper that a command has suspended wakes when the supervisor dies, and ends the jail.
	j, err := launchKeeper(LandlockOnly, syscall.SysProcAttr{Pdeathsig: unix.SIGCONT}, func(keeper *exec.Cmd) error {
		t := newThread()
		defer close(t)
		return t.do(func() error {
			if err := dropPrivileges(); err != nil {
				return err
			}
			if err := k.restrictSignals(); err != nil {
				return err
			}
			return keeper.Start()
		})
	})
	if err != nil {
		return nil, err
	}
	setUp := fields{}.set("kind", LandlockOnly).set("landlock", k).set("network", network)
	if k < withScopes {
		setUp["shielded"] = fixThreads()
	}
	return j, j.setUp(message{verb: saySetUp, fields: setUp})
}

func launchKeeper(kind Kind, attr syscall.SysProcAttr, start func(*exec.Cmd) error) (*jail, error) {
	control, keepersEnd, err := newLink()
	if err != nil {
		return nil, err
	}
	keeper := self(keeperName)
	attr.Setsid = true
	keeper.SysProcAttr, keeper.ExtraFiles = &attr, []*os.File{os.NewFile(uintptr(keepersEnd), "control")}
	defer keeper.ExtraFiles[0].Close()
	if err = control.receivePids(); err == nil {
		err = start(keeper)
	}
	if err != nil {
		control.Close()
		if failed, ok := errors.AsType[*os.PathError](err); ok {
			return nil, failed.Err // the path is this program's, and only misleads
		}
		return nil, err
	}
	return &jail{kind: kind, keeper: keeper.Process.Pid, control: control}, nil
}

// setUp makes the keeper's first request, and ends it if that fails.
func (j *jail) setUp(request message) error {
	reply, err := j.ask(request)
	if err == nil && len(reply.files) != 1 {
		err = fmt.Errorf("hearing from the keeper: %w", unix.EMFILE)
	}
	if err != nil {
		j.control.Close()
		j.kill()
		_, _ = unix.Wait4(j.keeper, nil, 0, nil) // its status says nothing more
		return err
	}
	j.occupancy = occupancy(reply.files[0])
	return nil
}

// fixThreads starts all the threads that this process will ever have, and returns their ids. A
// signal for any of them reaches the whole process, and seccomp can refuse only ids that it knows.
func fixThreads() (ids []string) {
	const spare = 32
	runtime.GOMAXPROCS(2)
	var started, released sync.WaitGroup
	started.Add(spare)
	for range spare {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		})
	}
	released.Wait()
	for _, entry := range listThreads() {
		ids = append(ids, entry.Name())
	}
	debug.SetMaxThreads(len(ids))
	return ids
}

// listThreads waits for those that Go has counted and has yet to start. One that was missed would be open to signals,
// and would pass the limit, which is fatal.
func listThreads() []os.DirEntry {
	for counted := []metrics.Sample{{Name: "/sched/threads/total:threads"}}; ; time.Sleep(time.Millisecond) {
		entries, err := os.ReadDir("/proc/self/task")
		if metrics.Read(counted); err != nil || uint64(len(entries)) >= counted[0].Value.Uint64() {
			return entries
		}
	}
}

// dropPrivileges leaves the calling thread with no capability, and no way to gain one, even as root.
func dropPrivileges() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	var none [2]unix.CapUserData
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	return os.NewSyscallError("capset", unix.Capset(&header, &none[0]))
}
