package uplink

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	linkName = "gateway0"
	// The ends' indexes differ, or the kernel may take a second to notice that the pair is up.
	loopbackIndex, innerIndex, outerIndex = 1, 1001, 1002
	linkBits                              = 30
)

// An Uplink opens sockets for a gateway. It lasts as long as its process.
type Uplink struct {
	inner netlink
	// outer runs functions on a thread in the second namespace.
	outer chan func()
	// resolver and attempts outlast a gateway, so that what arrives for the next one waits.
	resolver, attempts int
}

// Open gives the calling process's network namespace an uplink, in the place of any earlier one. It
// needs CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_NET_RAW and CAP_NET_BIND_SERVICE there.
func Open() (*Uplink, error) {
	inner, err := openNetlink()
	if err != nil {
		return nil, err
	}
	u := &Uplink{inner: inner, outer: make(chan func())}
	go func() {
		runtime.LockOSThread() // Go ends a thread whose goroutine returns while locked
		for f := range u.outer {
			f()
		}
	}()
	if err = u.inOuter(u.openOuter); err == nil {
		err = inner.addRoute(unix.RtMsg{Table: unix.RT_TABLE_MAIN, Type: unix.RTN_UNICAST}, innerIndex,
			attribute(unix.RTA_GATEWAY, Resolver.AsSlice()))
	}
	if err != nil {
		_ = inner.removeLink(innerIndex) // it may not have been made
		unix.Close(int(inner))
		close(u.outer)
		return nil, fmt.Errorf("making the link to the gateway: %w", err)
	}
	return u, nil
}

func (u *Uplink) inOuter(f func() error) error {
	done := make(chan error, 1)
	u.outer <- func() { done <- f() }
	return <-done
}

// openOuter moves its thread into a new namespace, and joins that to the inner one.
func (u *Uplink) openOuter() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	outer, err := openNetlink()
	if err != nil {
		return err
	}
	defer unix.Close(int(outer))
	namespace, err := unix.IoctlRetInt(int(outer), unix.SIOCGSKNS)
	if err != nil {
		return os.NewSyscallError("ioctl", err)
	}
	defer unix.Close(namespace)

	_ = u.inner.removeLink(innerIndex) // there is seldom one
	if err := u.inner.addVethPair(linkName, innerIndex, outerIndex, namespace); err != nil {
		return fmt.Errorf("adding a veth pair: %w", err)
	}
	everything := unix.RtMsg{Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST}
	butTheSandbox := unix.RtMsg{
		Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_UNICAST, Scope: unix.RT_SCOPE_LINK, Dst_len: 32,
	}
	err = errors.Join(
		u.inner.addAddress(innerIndex, innerAddress, linkBits),
		u.inner.setUp(innerIndex),
		outer.addAddress(outerIndex, Resolver, linkBits),
		outer.setUp(outerIndex),
		outer.setUp(loopbackIndex),
		outer.addRoute(everything, loopbackIndex),
		outer.addRoute(butTheSandbox, outerIndex, attribute(unix.RTA_DST, innerAddress.AsSlice())),
	)
	if err != nil {
		return err
	}
	// So that every datagram is refused at once, and not only the first few. /proc/sys may be read-only.
	_ = os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0)

	if u.resolver, err = openBound(unix.SOCK_DGRAM, netip.AddrPortFrom(Resolver, 53)); err != nil {
		return err
	}
	u.attempts, err = openAttempts()
	return err
}

// openAttempts returns a socket that receives a copy of each packet that opens a TCP connection.
func openAttempts() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_TCP)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	const flagsOffset, syn, ack, bothHeaders = 13, 0x02, 0x10, 80
	filter := []unix.SockFilter{
		{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}, // the length of the IP header
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flagsOffset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: bothHeaders},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program); err != nil {
		unix.Close(fd)
		return 0, os.NewSyscallError("setsockopt", err)
	}
	return fd, nil
}

// listen returns a listening socket that the sandbox reaches at that address. What the veth pair does
// not carry, which is loopback and IPv6, has to take the port in the sandbox's own namespace.
func (u *Uplink) listen(at netip.AddrPort) (fd int, err error) {
	open := func() error {
		fd, err = openBound(unix.SOCK_STREAM, at)
		return err
	}
	switch address := at.Addr(); {
	case address.IsLoopback():
		err = open()
	case address.Is4():
		err = u.inOuter(open)
	default:
		if err = u.inner.addAddress(loopbackIndex, address, address.BitLen()); err == nil {
			err = open()
		}
	}
	return fd, err
}

func openBound(kind int, at netip.AddrPort) (int, error) {
	fd, err := unix.Socket(familyOf(at.Addr()), kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
	if at.Addr().Is4() {
		address = &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1),
		unix.Bind(fd, address),
	)
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return 0, err
	}
	return fd, nil
}
