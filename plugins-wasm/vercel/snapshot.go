package main

import (
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// retention keeps the latest snapshot for ever, in place of 30 days. Each stop makes one, and
// each is billed.
func retention() map[string]any {
	return map[string]any{"snapshotExpiration": 0, "keepLastSnapshots": map[string]int{"count": 1, "expiration": 0}}
}

// lacksSnapshot reports whether a sandbox has a name, but no disk to resume from.
func lacksSnapshot(err error) bool {
	return code(err) == "snapshot_not_found" || refusedWith(err, "no snapshot available")
}

// freeName deletes a sandbox that cannot be resumed. It leaves any snapshots that it has.
func (c *client) freeName() error {
	var found description
	if err := c.api("GET", c.sandboxURL("resume", "false"), nil, &found); err != nil {
		return guest.IgnoreGone(err)
	}
	if status := found.Session.Status; !slices.Contains([]string{"stopped", "failed", "aborted"}, status) {
		return abi.Errorf(abi.Unreachable, "its session is %q, and may yet leave one", status).WithHint("try again")
	}
	if c.Persistent {
		c.note("Vercel has no snapshot to resume the sandbox from, so its files are gone")
	}
	return guest.IgnoreGone(c.api("DELETE", c.sandboxURL(), nil, nil))
}
