package confine

import (
	"os"
	"strconv"
	"strings"
)

// ownUmask reads this process's umask, which the system call tells only by changing it.
func ownUmask() int {
	status, _ := os.ReadFile("/proc/self/status") // without /proc no jail starts
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	octal, _, _ := strings.Cut(rest, "\n")
	mask, err := strconv.ParseUint(octal, 8, 9)
	if err != nil {
		return 0o022 // some emulated kernels leave the line out
	}
	return int(mask)
}
