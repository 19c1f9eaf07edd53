package confine

import (
	"encoding/binary"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// An attributeCall says how the keeper makes one system call for a command.
type attributeCall struct {
	// open returns the file that the first arguments name, and the other arguments.
	open func(call) (file int, rest []uint64, _ error)
	// change is given a path to the open file.
	change func(c call, path string, rest []uint64) error
}

// attributeCalls returns the calls that change a file's attributes, by number.
func attributeCalls() map[int32]attributeCall {
	inSeconds := changeTimes(1, func([]int64) int64 { return 0 })
	inMicroseconds := changeTimes(2, func(time []int64) int64 { return time[1] * 1000 })
	inNanoseconds := changeTimes(2, func(time []int64) int64 { return time[1] })
	calls := map[int32]attributeCall{
		unix.SYS_FCHMOD:       {byDescriptor, changeMode},
		unix.SYS_FCHMODAT:     {inDirectory(noFlags), changeMode},
		unix.SYS_FCHMODAT2:    {inDirectory(3), changeMode},
		unix.SYS_FCHOWN:       {byDescriptor, changeOwner},
		unix.SYS_FCHOWNAT:     {inDirectory(4), changeOwner},
		unix.SYS_UTIMENSAT:    {orDescriptor(inDirectory(3)), inNanoseconds},
		unix.SYS_SETXATTR:     {byPath(0), setAttribute},
		unix.SYS_LSETXATTR:    {byPath(unix.AT_SYMLINK_NOFOLLOW), setAttribute},
		unix.SYS_FSETXATTR:    {byDescriptor, setAttribute},
		unix.SYS_REMOVEXATTR:  {byPath(0), removeAttribute},
		unix.SYS_LREMOVEXATTR: {byPath(unix.AT_SYMLINK_NOFOLLOW), removeAttribute},
		unix.SYS_FREMOVEXATTR: {byDescriptor, removeAttribute},
	}
	if runtime.GOARCH == "amd64" { // arm64 has none of these
		const chmod, chown, lchown, utime, utimes, futimesat = 90, 92, 94, 132, 235, 261
		maps.Copy(calls, map[int32]attributeCall{
			chmod:     {byPath(0), changeMode},
			chown:     {byPath(0), changeOwner},
			lchown:    {byPath(unix.AT_SYMLINK_NOFOLLOW), changeOwner},
			utime:     {byPath(0), inSeconds},
			utimes:    {byPath(0), inMicroseconds},
			futimesat: {orDescriptor(inDirectory(noFlags)), inMicroseconds},
		})
	}
	return calls
}

func byDescriptor(c call) (int, []uint64, error) {
	if int32(c.args[0]) < 0 {
		return -1, nil, unix.EBADF
	}
	file, err := c.openDescriptor(c.args[0])
	return file, c.args[1:], err
}

func byPath(flags uint64) func(call) (int, []uint64, error) {
	return func(c call) (int, []uint64, error) {
		currentDir := int64(unix.AT_FDCWD)
		file, err := c.openAt(uint64(currentDir), c.args[0], flags)
		return file, c.args[1:], err
	}
}

const noFlags = -1

// inDirectory is for a call that takes a directory and a path. flagsAt is the index of its flags.
func inDirectory(flagsAt int) func(call) (int, []uint64, error) {
	return func(c call) (int, []uint64, error) {
		var flags uint64
		if flagsAt != noFlags {
			flags = c.args[flagsAt]
		}
		file, err := c.openAt(c.args[0], c.args[1], flags)
		return file, c.args[2:], err
	}
}

// orDescriptor is for a call whose path may be null, to mean the descriptor before it.
func orDescriptor(open func(call) (int, []uint64, error)) func(call) (int, []uint64, error) {
	return func(c call) (int, []uint64, error) {
		if c.args[1] != 0 {
			return open(c)
		}
		file, _, err := byDescriptor(c)
		return file, c.args[2:], err
	}
}

func changeMode(_ call, path string, args []uint64) error { return unix.Chmod(path, uint32(args[0])) }

func changeOwner(_ call, path string, args []uint64) error {
	return unix.Chown(path, int(int32(args[0])), int(int32(args[1])))
}

// changeTimes is for a call that takes the times of access and of modification, or null for now. Each is so many
// numbers: seconds, and perhaps a fraction that nanoseconds converts.
func changeTimes(numbers int, nanoseconds func([]int64) int64) func(call, string, []uint64) error {
	return func(c call, path string, args []uint64) error {
		if args[0] == 0 {
			return unix.UtimesNano(path, nil)
		}
		given := make([]int64, 2*numbers)
		data, err := c.read(args[0], binary.Size(given))
		if err != nil {
			return err
		}
		if _, err := binary.Decode(data, binary.NativeEndian, given); err != nil {
			return err
		}
		var times []unix.Timespec
		for time := range slices.Chunk(given, numbers) {
			var converted unix.Timespec
			setInteger(&converted.Sec, time[0])
			setInteger(&converted.Nsec, nanoseconds(time))
			times = append(times, converted)
		}
		return unix.UtimesNano(path, times)
	}
}

// setInteger lets this compile where a time is 32 bits, although no jail runs there.
func setInteger[T int32 | int64](to *T, value int64) { *to = T(value) }

func setAttribute(c call, path string, args []uint64) error {
	const largest = 64 << 10
	if args[2] > largest {
		return unix.E2BIG
	}
	name, err := c.readText(args[0])
	if err != nil {
		return err
	}
	value, err := c.read(args[1], int(args[2]))
	if err != nil {
		return err
	}
	return unix.Setxattr(path, name, value, int(int32(args[3])))
}

func removeAttribute(c call, path string, args []uint64) error {
	name, err := c.readText(args[0])
	if err != nil {
		return err
	}
	return unix.Removexattr(path, name)
}
