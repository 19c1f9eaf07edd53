// The kubernetes backend runs commands in a hardened pod, through kubectl.
//
// Every command line is in the manifest, and so is the pod; this code only chooses among
// them. A persistent sandbox's home is a volume claim, which outlasts its pods.
package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// home is where the pod's template mounts its volume.
const home = "/workspace"

func init() {
	guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup, Doctor: doctor})
}

func main() {}

// A state says where a sandbox was made, and whether it has a claim.
type state struct {
	Place string `json:"place"`
	Claim bool   `json:"claim"`
}

func stateOf(sandbox abi.Sandbox) (s state) {
	_ = json.Unmarshal([]byte(sandbox.State), &s) // there is none until create has finished
	return s
}

// create replaces a pod that is there already. The host has no record of one that is ready,
// so it has ended, or is left from a create that was cut short.
func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	place, err := locate(host, sandbox)
	if err == nil {
		err = checkSettings(sandbox)
	}
	if err != nil {
		return abi.Created{}, err
	}
	created := abi.Created{Home: home}
	if before := stateOf(sandbox); before.Claim && before.Place != place {
		created.Notices = append(created.Notices,
			fmt.Sprintf("the earlier files stay in the claim %s, in %s", sandbox.ID, before.Place))
	}
	if err := kubectl(host, "delete_pod", nil); err != nil {
		return abi.Created{}, err
	}
	if sandbox.Persistent {
		notices, err := ensureClaim(host, sandbox)
		if err != nil {
			return abi.Created{}, err
		}
		created.Notices = append(created.Notices, notices...)
	}
	if err := kubectl(host, "create_pod", nil); err != nil {
		return abi.Created{}, err
	}
	encoded, _ := json.Marshal(state{Place: place, Claim: sandbox.Persistent}) // plain data always encodes
	created.State = string(encoded)
	return created, awaitPod(host)
}

func checkSettings(sandbox abi.Sandbox) error {
	for _, name := range []string{"user", "deadline_seconds"} {
		if guest.Setting[int](sandbox, name) < 1 {
			return abi.Errorf(abi.NotConfigured, "terminal.kubernetes_%s must be 1 or more", name).
				WithHint("change it with `hermbox config set`")
		}
	}
	if sandbox.Persistent && sandbox.Resources.DiskMB == 0 {
		return abi.Errorf(abi.NotConfigured,
			"terminal.container_disk is 0, but a persistent sandbox's volume needs a size").
			WithHint("give it one, or set terminal.container_persistent to false")
	}
	return nil
}

// execute looks first, because a failure of kubectl cannot be told from the command's.
func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	var p pod
	if err := kubectl(host, "get_pod", &p); err != nil {
		return abi.Executed{}, err
	}
	if p.ended() {
		return abi.Executed{}, abi.Errorf(abi.SandboxGone, "the pod %s", p.whyNotRunning())
	}
	if !p.running() { // replacing it would delete files that may come back with its node
		return abi.Executed{}, abi.Errorf(abi.Unreachable, "the pod %s", p.whyNotRunning()).
			WithHint("try again, and see `kubectl get events`")
	}
	result, err := host.RunCommand("exec", request.Command)
	if err == nil && result.ExitCode != 0 {
		if p = (pod{}); kubectl(host, "get_pod", &p) == nil && p.ended() {
			return result, abi.Errorf(abi.Unreachable, "the pod %s", p.whyNotRunning()).
				WithHint("the next command gets a new pod")
		}
	}
	return result, err
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	made := stateOf(sandbox)
	finished := made.Place != ""
	place, err := locate(host, sandbox)
	switch {
	case err != nil && !finished && abi.AsError(err).Kind == abi.NotConfigured:
		return nil // without kubectl or a context, nothing was made
	case err != nil:
		return err
	case finished && made.Place != place:
		return abi.Errorf(abi.NotConfigured, "the pod is in %s, but the settings now lead to %s", made.Place, place).
			WithHint("change them back and run `hermbox sessions close`, which ends the pod and keeps its claim; " +
				"if that cluster is gone, drop the record with `hermbox sessions purge --forget`")
	}
	if err := kubectl(host, "delete_pod", nil); err != nil || sandbox.Persistent || finished && !made.Claim {
		return err
	}
	err = kubectl(host, "delete_claim", nil)
	if err != nil && !finished && abi.AsError(err).Kind == abi.Denied {
		return nil // throwaway sandboxes need no right to claims
	}
	return err
}

func doctor(host guest.Host, sandbox abi.Sandbox) (abi.Diagnosis, error) {
	place, err := locate(host, sandbox)
	if err == nil {
		err = checkSettings(sandbox)
	}
	if err != nil {
		return abi.Diagnosis{}, err
	}
	checks := []abi.Check{{OK: true, Label: "cluster", Detail: place}}
	rights := [][2]string{{"may_create", "pods"}, {"may_exec", "pods/exec"}}
	if sandbox.Persistent {
		rights = append(rights, [2]string{"may_claim", "persistentvolumeclaims"})
	}
	for _, right := range rights {
		result, err := host.Run(right[0])
		check := abi.Check{OK: result.ExitCode == 0, Label: right[1], Detail: "may be created"}
		switch {
		case err != nil:
			return abi.Diagnosis{}, err
		case strings.HasPrefix(result.Stdout, "no"):
			check.Detail = "may not be created; ask the cluster's administrator for a role that allows it"
		case !check.OK:
			return abi.Diagnosis{}, explain(result)
		}
		checks = append(checks, check)
	}
	return abi.Diagnosis{Checks: checks}, nil
}
