package confine

import (
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// startLoopback brings up the loopback of a new network namespace.
func startLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err != nil {
		return err
	}

	// The rest only makes more programs work, and a kernel may lack IPv6.
	_ = os.WriteFile(stageProc+"/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	// glibc resolves no name in a family whose only address is the usual one of the loopback.
	if alias, err := unix.NewIfreq("lo:1"); err == nil {
		_ = alias.SetInet4Addr([]byte{127, 0, 1, 1})
		_ = unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias)
	}
	addAddress6(netip.MustParseAddr("fd00::1"))
	return nil
}

func addAddress6(address netip.Addr) {
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(socket)
	const loopbackIndex = 1
	request := struct { // in6_ifreq
		address       [16]byte
		prefix, index uint32
	}{address.As16(), 128, loopbackIndex}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request)))
}
