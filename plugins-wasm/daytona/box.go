package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

const (
	started = "started"
	// imageLabel records what a sandbox was made from.
	imageLabel = "hermbox-image"
)

// A box is a sandbox as Daytona describes it.
type box struct {
	ID, State, ErrorReason, ToolboxProxyURL, Target string
	Labels                                          map[string]string
	Recoverable                                     bool
	AutoStopInterval                                float64
	size
}

func (b box) failed() bool { return b.State == "error" || b.State == "build_failed" }

// canStart reports whether the sandbox can be started. Archiving may take hours, and a start ends it.
func (b box) canStart() bool {
	return slices.Contains([]string{"stopped", "archiving", "archived", "paused"}, b.State)
}

// outOfDisk is the one failure that Daytona mends in place. It recovers from others by going
// back to a backup, which loses later work, so that is left to the user.
func (b box) outOfDisk() bool {
	said := func(words string) bool { return strings.Contains(strings.ToLower(b.ErrorReason), words) }
	return b.State == "error" && b.Recoverable && (said("no space left") || said("storage limit") || said("disk quota"))
}

// failure says why a sandbox is not started. It may hold files, so deleting it is no advice.
func (b box) failure() error {
	hint := "try again; if this goes on, look at it in Daytona's dashboard, or ask their support for its files"
	if b.Recoverable {
		hint = "recover it in Daytona's dashboard, which may take its files back to their last backup"
	}
	why := cmp.Or(b.ErrorReason, "it is "+b.State)
	return abi.Errorf(abi.Unsupported, "the sandbox %s did not start: %s", b.ID, why).WithHint("%s", hint)
}
