package main

import (
	"encoding/json"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// The host replaces a pod that is gone, and its files with it.
func TestOnlyAPodThatHasEndedIsGone(t *testing.T) {
	const waiting = `"containerStatuses": [{"name": "sandbox", "state": {"waiting": {"reason": "ContainerCreating"}}}]`
	for described, want := range map[string]abi.Kind{
		``:                                 abi.SandboxGone,
		`{"status": {"phase": "Failed"}}`:  abi.SandboxGone,
		`{"status": {"phase": "Unknown"}}`: abi.Unreachable,
		`{"status": {"phase": "Running", ` + waiting + `}}`: abi.Unreachable,
	} {
		host := guest.Host{Fake: func(string, []byte) []byte {
			reply, _ := json.Marshal(abi.Reply[abi.ProcessResult]{Result: &abi.ProcessResult{Stdout: described}})
			return reply
		}}
		if _, err := execute(host, abi.ExecuteRequest{}); err == nil || abi.AsError(err).Kind != want {
			t.Errorf("%s gave %#v", described, err)
		}
	}
}
