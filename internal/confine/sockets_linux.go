package confine

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/paths"
)

// hostSockets finds the Unix sockets that the host serves, on kernels whose Landlock lets a
// command connect to any that it can see. The nil value finds none.
type hostSockets struct {
	table *os.File // the host's /proc/net/unix
	// hasOwn is true if the jail shares the host's network, and so has its sockets in the table too.
	hasOwn bool
	read   time.Time
}

// forget has the next call of list read the table.
func (h *hostSockets) forget() {
	if h != nil {
		h.read = time.Time{}
	}
}

// list returns the sockets' paths, or none if it has just done so: the table is slow to read.
func (h *hostSockets) list() (sockets []string, _ error) {
	if h == nil || time.Since(h.read) < tick/2 {
		return nil, nil
	}
	h.read = time.Now()
	if _, err := h.table.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	table, err := io.ReadAll(h.table)
	if err != nil {
		return nil, fmt.Errorf("listing the host's sockets: %w", err)
	}
	// A connection has its listener's path, so one socket of the jail's own speaks for the path.
	own, isOwn := h.ownInodes(), map[string]bool{}
	for line := range strings.Lines(string(table)) {
		const inodeColumn = 6
		numbers, path, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if columns := strings.Fields(numbers); ok && len(columns) == inodeColumn+1 {
			isOwn["/"+path] = isOwn["/"+path] || own["socket:["+columns[inodeColumn]+"]"]
		}
	}
	for path, own := range isOwn {
		if !own {
			sockets = append(sockets, paths.Resolve(filepath.Clean(path)))
		}
	}
	slices.Sort(sockets)
	return sockets, nil
}

// ownInodes returns the targets of the descriptors that the jail's processes have.
func (h *hostSockets) ownInodes() map[string]bool {
	if !h.hasOwn {
		return nil
	}
	own := map[string]bool{}
	descriptors, _ := filepath.Glob(stageProc + "/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		if target, err := os.Readlink(descriptor); err == nil {
			own[target] = true
		}
	}
	return own
}
