package limits

import (
	"strings"

	"golang.org/x/sys/unix"
)

// A SegmentRequest concerns a jail's System V shared memory. That outlasts the processes that made it, and can be
// counted and removed only from inside, so the watcher asks the keeper.
type SegmentRequest string

const (
	countAll         SegmentRequest = "count"
	countUnattached  SegmentRequest = "count-unattached"
	removeUnattached SegmentRequest = "remove-unattached"
)

// CarryOut returns the size of the segments that were counted or removed. The caller must be in the jail's own IPC
// namespace, or it would remove the user's segments. proc is where it has /proc mounted.
func (r SegmentRequest) CarryOut(proc string) (size int64) {
	const id, attached, resident, swapped = 1, 6, 14, 15
	_, rows, _ := strings.Cut(read(proc+"/sysvipc/shm"), "\n")
	for row := range strings.Lines(rows) {
		columns := strings.Fields(row)
		if len(columns) <= swapped || r != countAll && columns[attached] != "0" {
			continue
		}
		if r == removeUnattached {
			if _, err := unix.SysvShmCtl(int(firstNumber(columns[id])), unix.IPC_RMID, nil); err != nil {
				continue
			}
		}
		size += firstNumber(columns[resident]) + firstNumber(columns[swapped])
	}
	return size
}

func (j Jail) askSegments(r SegmentRequest) int64 {
	if j.Segments == nil {
		return 0
	}
	return j.Segments(r)
}
