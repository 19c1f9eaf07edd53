package confine

import (
	"math"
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

// Offsets in struct seccomp_data.
const (
	syscallNumber = 0
	architecture  = 4
)

// argument returns the offset of the low half of an argument, counted from zero.
func argument(i uint32) uint32 { return 16 + 8*i }

// Verdicts.
const (
	permit  = unix.SECCOMP_RET_ALLOW
	refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)
	forbid  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS) // makes programs fall back
)

// filter closes the ways out that namespaces and Landlock leave open.
func (k *keeper) filter() program {
	const x32 = 1 << 30 // a second table of calls on amd64, with other numbers

	p := program{}.load(architecture).
		when(unix.BPF_JEQ, auditArch(), program{}.skip(1)).verdict(unix.SECCOMP_RET_KILL_PROCESS).
		load(syscallNumber).
		when(unix.BPF_JGE, x32, program{}.verdict(missing))

	p = p.on(program{}.verdict(missing),
		// It opens sockets without a system call.
		unix.SYS_IO_URING_SETUP,
		// The user's keyrings.
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		// The kernel's log, and tracing of other processes.
		unix.SYS_SYSLOG, unix.SYS_PERF_EVENT_OPEN, unix.SYS_BPF,
		// Its flags are in memory, where a filter cannot look.
		unix.SYS_CLONE3,
	)
	// A user namespace would give capabilities, and with them mounts.
	p = p.on(program{}.load(argument(0)).
		when(unix.BPF_JSET, unix.CLONE_NEWUSER, program{}.verdict(forbid)).verdict(permit),
		unix.SYS_CLONE, unix.SYS_UNSHARE)
	// Limits could cripple the keeper or the supervisor. Any process's may be read.
	p = p.on(program{}.load(argument(0)).oneOf(permit, 0).
		load(argument(2)+4).when(unix.BPF_JGT, 0, program{}.verdict(forbid)).
		load(argument(2)).oneOf(permit, 0).verdict(forbid),
		unix.SYS_PRLIMIT64)
	p = k.filterSockets(p)
	if k.kind == Full {
		return p.verdict(permit)
	}

	// Memory and messages that are shared with the user's other processes by number.
	p = p.on(program{}.verdict(missing),
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
		unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
	)
	if k.guardsAttributes {
		p = filterAttributes(p)
	}
	if k.kernel < withScopes {
		p = filterSignals(p, k.shielded)
	}
	if k.kernel < withTruncate {
		p = filterTruncation(p)
	}
	return p.verdict(permit)
}

func (k *keeper) filterSockets(p program) program {
	var families []uint32
	if k.network || k.kind == Full {
		families = append(families, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	}
	// Mounts close sockets that have a path, and a network namespace closes abstract ones.
	if k.kernel >= withUnixSocket || k.kind == Full && (!k.network || k.kernel >= withScopes) {
		families = append(families, unix.AF_UNIX)
	} else {
		// Unlike the other kinds of pair, a datagram pair can send to any address.
		const kindMask = 0xf
		p = p.on(program{}.load(argument(1)).mask(kindMask).
			oneOf(permit, unix.SOCK_STREAM, unix.SOCK_SEQPACKET).verdict(refuse), unix.SYS_SOCKETPAIR)
	}
	return p.on(program{}.load(argument(0)).oneOf(permit, families...).verdict(refuse), unix.SYS_SOCKET)
}

// filterSignals keeps signals from the given threads, from their group, and from "every process".
func filterSignals(p program, threads []uint32) program {
	targets := []uint32{math.MaxUint32}
	for _, id := range threads {
		targets = append(targets, id, -id)
	}
	p = p.on(program{}.load(argument(0)).oneOf(forbid, targets...).verdict(permit),
		unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO)
	p = p.on(program{}.verdict(missing), unix.SYS_PIDFD_SEND_SIGNAL)
	// A descriptor can be told to signal any process. Without this, only harmless SIGIO can be sent.
	return p.on(program{}.load(argument(1)).oneOf(forbid, unix.F_SETSIG).verdict(permit), unix.SYS_FCNTL)
}

// filterTruncation leaves only the ways of emptying a file that need the right to write it.
func filterTruncation(p program) program {
	checkFlags := func(i uint32) program {
		return program{}.load(argument(i)).mask(unix.O_TRUNC|unix.O_ACCMODE).
			oneOf(refuse, unix.O_TRUNC|unix.O_RDONLY, unix.O_TRUNC|unix.O_ACCMODE).verdict(permit)
	}
	p = p.on(program{}.verdict(refuse), unix.SYS_TRUNCATE).
		on(program{}.verdict(missing), unix.SYS_OPENAT2).
		on(checkFlags(2), unix.SYS_OPENAT)
	if runtime.GOARCH == "amd64" {
		const sysOpen = 2 // arm64 has none
		p = p.on(checkFlags(1), sysOpen)
	}
	return p
}

// install puts the calling thread under the filter.
func (p program) install() error {
	_, err := p.installWith(0)
	return err
}

// installWithListener also returns the descriptor that gets the calls which the filter hands over.
func (p program) installWithListener() (int, error) {
	// Without the second flag, a signal could have a call repeated after the keeper has made it.
	return p.installWith(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
}

func (p program) installWith(flags uintptr) (int, error) {
	filter := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	// Without this flag, kernels before 5.16 also turn on a mitigation that slows builds.
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(result), nil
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
	// A test can jump over no more than 255 instructions, so it jumps over a jump.
	test := unix.SockFilter{Code: unix.BPF_JMP | comparison | unix.BPF_K, K: value, Jt: 1}
	return append(append(p, test).skip(uint32(len(then))), then...)
}

// on runs then, which must end in a verdict, for each of the system calls.
func (p program) on(then program, calls ...uint32) program {
	for _, call := range calls {
		p = p.when(unix.BPF_JEQ, call, then)
	}
	return p
}

// oneOf gives a verdict if the loaded value is one of values.
func (p program) oneOf(verdict uint32, values ...uint32) program {
	return p.on(program{}.verdict(verdict), values...)
}
