package confine

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock does not cover a file's mode, owner, times or extended attributes. So in a Landlock-only jail seccomp
// hands those calls to the keeper. It opens the file, judges where that is, and makes the change itself. Letting
// the call go on instead would let the command swap the path after the check.

// canGuardAttributes is false if the keeper may not read its commands' memory, or if a sandbox around this one
// already has calls handed to it.
func canGuardAttributes() bool {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // not every kernel has Yama
	if level, _ := strconv.Atoi(strings.TrimSpace(string(scope))); level > 1 {
		return false
	}
	t := newThread()
	defer close(t)
	return t.do(func() error {
		if err := dropPrivileges(); err != nil {
			return err
		}
		listener, err := program{}.verdict(permit).installWithListener()
		if err != nil {
			return err
		}
		unix.Close(listener)
		own := make([]byte, 1)
		_, err = call{thread: uint32(unix.Gettid())}.read(uint64(uintptr(unsafe.Pointer(&own[0]))), len(own))
		return err
	}) == nil
}

func filterAttributes(p program) program {
	for number := range attributeCalls() {
		p = p.on(program{}.verdict(unix.SECCOMP_RET_USER_NOTIF), uint32(number))
	}
	p = p.on(program{}.verdict(missing), unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR)
	// These are chattr's. They need only a descriptor that reads, and programs do without them on many file systems.
	const setVersion, setExtendedFlags = 0x40087602, 0x401c5820
	const unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOTSUP)
	p = p.on(program{}.load(argument(1)).
		oneOf(unsupported, unix.FS_IOC_SETFLAGS, setExtendedFlags, setVersion, unix.FS_IOC_ENABLE_VERITY).
		verdict(permit), unix.SYS_IOCTL)
	// The keeper could not read the paths of a process that has hidden itself, and so would refuse them all.
	const pretendDone = unix.SECCOMP_RET_ERRNO
	return p.on(program{}.load(argument(0)).oneOf(pretendDone, unix.PR_SET_DUMPABLE).verdict(permit), unix.SYS_PRCTL)
}

// A call is a system call that waits for the keeper. It is the kernel's struct seccomp_notif.
type call struct {
	id        uint64
	thread, _ uint32
	number, _ int32
	_         uint64
	args      [6]uint64
}

// guardAttributes answers calls until no process is under the filter.
func guardAttributes(listener int, r rules) {
	defer unix.Close(listener)
	calls := attributeCalls()
	for {
		polled := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(polled, -1); err == nil && polled[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var c call
		if polled[0].Revents == 0 || ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c)) != nil {
			continue // a signal has interrupted this thread, or the caller
		}
		reply := struct { // struct seccomp_notif_resp
			id, _    uint64
			error, _ int32
		}{id: c.id}
		if err := c.perform(listener, calls[c.number], r); err != nil {
			errno, _ := errors.AsType[unix.Errno](err)
			reply.error = -int32(max(errno, unix.EPERM))
		}
		_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)) // it may have been killed
	}
}

func ioctl(fd int, request uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(data)); errno != 0 {
		return errno
	}
	return nil
}

func (c call) perform(listener int, how attributeCall, r rules) error {
	file, rest, err := how.open(c)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	// If the caller has died, its id may have been another process's.
	if err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)); err != nil {
		return err
	}
	opened := fmt.Sprint("/proc/self/fd/", file) // which leads to a link itself, if that was opened
	place, err := os.Readlink(opened)
	if err != nil {
		return err
	}
	// A pipe has no place, and a file in memory has no name.
	var stat unix.Stat_t
	isDeleted := strings.HasSuffix(place, " (deleted)") && unix.Fstat(file, &stat) == nil && stat.Nlink == 0
	if filepath.IsAbs(place) && !isDeleted && r.judge(place).Rule != RuleWrite {
		return unix.EACCES
	}
	return how.change(c, opened, rest)
}

// openDescriptor opens what one of the caller's descriptors is open to.
func (c call) openDescriptor(fd uint64) (int, error) {
	path := fmt.Sprintf("/proc/%d/fd/%d", c.thread, int32(fd))
	if int32(fd) == unix.AT_FDCWD {
		path = fmt.Sprintf("/proc/%d/cwd", c.thread)
	}
	file, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return file, err
}

// openAt opens a path as the caller would find it, given the arguments and flags of an *at call.
func (c call) openAt(dirFD, address, flags uint64) (int, error) {
	if flags = uint64(uint32(flags)); flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return -1, unix.EINVAL
	}
	path, err := c.readText(address)
	if err != nil {
		return -1, err
	} else if path == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return c.openDescriptor(dirFD)
	}
	// These would be the keeper's own. The C library changes modes through the first.
	if fd := slices.Index([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, path); fd >= 0 {
		path = fmt.Sprint("/dev/fd/", fd)
	}
	for prefix, inProc := range map[string]string{"/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/"} {
		if rest, found := strings.CutPrefix(path, prefix); found {
			path = fmt.Sprintf("/proc/%d/%s%s", c.thread, inProc, rest)
		}
	}
	dir := unix.AT_FDCWD
	if !filepath.IsAbs(path) {
		if dir, err = c.openDescriptor(dirFD); err != nil {
			return -1, err
		}
		defer unix.Close(dir)
	}
	how := unix.O_PATH | unix.O_CLOEXEC
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		how |= unix.O_NOFOLLOW
	}
	return unix.Openat(dir, path, how, 0)
}

// read copies from the caller's memory.
func (c call) read(address uint64, size int) ([]byte, error) {
	data := make([]byte, size)
	if size == 0 {
		return data, nil
	}
	local := unix.Iovec{Base: &data[0]}
	local.SetLen(size)
	n, err := unix.ProcessVMReadv(int(c.thread), []unix.Iovec{local},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	if err == nil && n < size {
		err = unix.EFAULT
	}
	return data, err
}

// readText reads a page at a time, since the page after a text may not be mapped.
func (c call) readText(address uint64) (string, error) {
	const page = 4096
	var text []byte
	for len(text) < unix.PathMax {
		next := address + uint64(len(text))
		more, err := c.read(next, int(page-next%page))
		if err != nil {
			return "", err
		}
		more, _, ended := bytes.Cut(more, []byte{0})
		if text = append(text, more...); ended {
			return string(text), nil
		}
	}
	return "", unix.ENAMETOOLONG
}
