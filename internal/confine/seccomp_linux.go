package confine

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func auditArch() uint32 {
	switch runtime.GOARCH {
	case "amd64":
		return unix.AUDIT_ARCH_X86_64
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64
	}
	return 0
}

// Offsets in struct seccomp_data. Those of arguments are of their low halves.
const (
	syscallNumber  = 0
	architecture   = 4
	firstArgument  = 16
	secondArgument = 24
)

// Verdicts.
const (
	permit  = unix.SECCOMP_RET_ALLOW
	refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS) // makes programs fall back
)

// filter closes the ways out that Landlock leaves open.
func (k kernel) filter(network bool) program {
	const x32 = 1 << 30 // a second table of calls on amd64, with other numbers

	p := program{}.load(architecture).
		when(unix.BPF_JEQ, auditArch(), program{}.skip(1)).verdict(unix.SECCOMP_RET_KILL_PROCESS).
		load(syscallNumber).
		when(unix.BPF_JGE, x32, program{}.verdict(missing))
	for _, call := range []uint32{
		// It opens sockets without a system call.
		unix.SYS_IO_URING_SETUP,
		// The user's keyrings.
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		// Memory and messages that are shared with the user's other processes by number.
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
		unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
		// The kernel's log, and tracing of other processes.
		unix.SYS_SYSLOG, unix.SYS_PERF_EVENT_OPEN, unix.SYS_BPF,
	} {
		p = p.when(unix.BPF_JEQ, call, program{}.verdict(missing))
	}

	var families []uint32
	if network {
		families = append(families, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	}
	if k >= withUnixSocket {
		families = append(families, unix.AF_UNIX)
	} else {
		// Unlike the other kinds of pair, a datagram pair can send to any address.
		const kindMask = 0xf
		p = p.when(unix.BPF_JEQ, unix.SYS_SOCKETPAIR,
			program{}.load(secondArgument).mask(kindMask).permitOnly(unix.SOCK_STREAM, unix.SOCK_SEQPACKET))
	}
	return p.when(unix.BPF_JEQ, unix.SYS_SOCKET, program{}.load(firstArgument).permitOnly(families...)).verdict(permit)
}

// install puts the calling thread under the filter.
func (p program) install() error {
	filter := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&filter))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}

// A program is classic BPF. Each method returns it with instructions added.
type program []unix.SockFilter

func (p program) op(code uint16, operand uint32) program {
	return append(p, unix.SockFilter{Code: code, K: operand})
}

func (p program) load(offset uint32) program {
	return p.op(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offset)
}
func (p program) mask(bits uint32) program     { return p.op(unix.BPF_ALU|unix.BPF_AND|unix.BPF_K, bits) }
func (p program) skip(count uint32) program    { return p.op(unix.BPF_JMP|unix.BPF_JA, count) }
func (p program) verdict(value uint32) program { return p.op(unix.BPF_RET|unix.BPF_K, value) }

// when runs then if the loaded value compares true with value.
func (p program) when(comparison uint16, value uint32, then program) program {
	test := unix.SockFilter{Code: unix.BPF_JMP | comparison | unix.BPF_K, K: value, Jf: uint8(len(then))}
	return append(append(p, test), then...)
}

func (p program) permitOnly(values ...uint32) program {
	for _, value := range values {
		p = p.when(unix.BPF_JEQ, value, program{}.verdict(permit))
	}
	return p.verdict(refuse)
}
