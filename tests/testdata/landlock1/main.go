// Landlock1 runs a program that is told that Landlock's version is 1, as it is on Linux 5.15. A later kernel treats
// the rules of version 1 as that one did.
package main

import (
	"log"
	"os"
	"os/exec"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func main() {
	runtime.LockOSThread() // the filter is this thread's, and its children's
	go answer(interceptVersion())
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		log.Fatal(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

func interceptVersion() (listener uintptr) {
	const (
		load, equals, verdict = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_RET
		call, thirdArgument   = 0, 32
	)
	filter := []unix.SockFilter{
		{Code: load, K: call},
		{Code: equals, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 3},
		{Code: load, K: thirdArgument},
		{Code: equals, K: unix.LANDLOCK_CREATE_RULESET_VERSION, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: verdict, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		log.Fatal(err)
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		log.Fatal(errno)
	}
	return listener
}

// answer ignores errors: a caller that was interrupted by a signal asks again.
func answer(listener uintptr) {
	for {
		var question [10]uint64 // struct seccomp_notif, which starts with its id
		_, _, errno := unix.Syscall(unix.SYS_IOCTL,
			listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&question)))
		if errno == 0 {
			reply := [3]uint64{question[0], 1} // struct seccomp_notif_resp: the id, and the result
			_, _, _ = unix.Syscall(unix.SYS_IOCTL,
				listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply)))
		}
	}
}
