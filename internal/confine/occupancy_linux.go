package confine

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// An occupancy is a flag that a keeper shares with its supervisor, which then need not wake it to ask about an
// empty jail. It is set before a process starts, and cleared only when none is left. It is an eventfd.
type occupancy int

func newOccupancy() (occupancy, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return occupancy(fd), os.NewSyscallError("eventfd", err)
}

func (o occupancy) set() error {
	_, err := unix.Write(int(o), binary.NativeEndian.AppendUint64(nil, 1))
	return os.NewSyscallError("write", err)
}

func (o occupancy) clear() { _, _ = unix.Read(int(o), make([]byte, 8)) } // it fails if the flag is clear

// isClear is false if it cannot tell.
func (o occupancy) isClear() bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(o), Events: unix.POLLIN}}, 0)
	return err == nil && ready == 0
}
