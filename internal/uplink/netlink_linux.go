package uplink

import (
	"encoding/binary"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A netlink socket changes the network namespace that it was opened in.
type netlink int

func openNetlink() (netlink, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	return netlink(fd), os.NewSyscallError("socket", err)
}

const create = unix.NLM_F_CREATE | unix.NLM_F_EXCL

func (n netlink) request(kind, flags uint16, parts ...[]byte) error {
	body := slices.Concat(parts...)
	header := unix.NlMsghdr{
		Len: uint32(unix.NLMSG_HDRLEN + len(body)), Type: kind, Flags: flags | unix.NLM_F_REQUEST | unix.NLM_F_ACK,
	}
	if _, err := unix.Write(int(n), append(encode(header), body...)); err != nil {
		return err
	}
	var reply [1024]byte
	if _, err := unix.Read(int(n), reply[:]); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(reply[unix.NLMSG_HDRLEN:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}

func encode(value any) []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, value) // every value here has a fixed size
	return data
}

func attribute(kind uint16, parts ...[]byte) []byte {
	value := slices.Concat(parts...)
	data := append(encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind}), value...)
	return append(data, make([]byte, -len(data)&(unix.RTA_ALIGNTO-1))...)
}

func (n netlink) addVethPair(name string, index, peerIndex int32, peerNamespace int) error {
	const vethInfoPeer, largestMTU = 1, 65535
	common := slices.Concat(
		attribute(unix.IFLA_IFNAME, []byte(name+"\x00")), attribute(unix.IFLA_MTU, encode(uint32(largestMTU))),
		attribute(unix.IFLA_NUM_TX_QUEUES, encode(uint32(1))), attribute(unix.IFLA_NUM_RX_QUEUES, encode(uint32(1))),
	)
	peer := attribute(vethInfoPeer, encode(unix.IfInfomsg{Index: peerIndex}), common,
		attribute(unix.IFLA_NET_NS_FD, encode(uint32(peerNamespace))))
	info := attribute(unix.IFLA_LINKINFO,
		attribute(unix.IFLA_INFO_KIND, []byte("veth")), attribute(unix.IFLA_INFO_DATA, peer))
	return n.request(unix.RTM_NEWLINK, create, encode(unix.IfInfomsg{Index: index}), common, info)
}

func (n netlink) removeLink(index int32) error {
	return n.request(unix.RTM_DELLINK, 0, encode(unix.IfInfomsg{Index: index}))
}

func (n netlink) setUp(index int32) error {
	return n.request(unix.RTM_NEWLINK, 0, encode(unix.IfInfomsg{Index: index, Flags: unix.IFF_UP, Change: unix.IFF_UP}))
}

func (n netlink) addAddress(index int32, address netip.Addr, bits int) error {
	message := unix.IfAddrmsg{
		Family: uint8(familyOf(address)), Prefixlen: uint8(bits), Flags: unix.IFA_F_NODAD, Index: uint32(index),
	}
	return n.request(unix.RTM_NEWADDR, unix.NLM_F_CREATE|unix.NLM_F_REPLACE, encode(message),
		attribute(unix.IFA_LOCAL, address.AsSlice()))
}

// addRoute adds an IPv4 route through a link.
func (n netlink) addRoute(route unix.RtMsg, index int32, attributes ...[]byte) error {
	route.Family, route.Protocol = unix.AF_INET, unix.RTPROT_STATIC
	return n.request(unix.RTM_NEWROUTE, create, encode(route), attribute(unix.RTA_OIF, encode(index)),
		slices.Concat(attributes...))
}

func familyOf(address netip.Addr) int {
	if address.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}
