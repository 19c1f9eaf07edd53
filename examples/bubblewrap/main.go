// The bubblewrap backend runs commands in a sandbox that bwrap makes on this machine.
//
// Every command line is in plugin.yaml, and this code only chooses among them. The sandbox's
// own files are in {dir}, which hermbox removes unless they are to persist.
package main

import (
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// These agree with the templates.
const (
	home        = "/run/home"
	exitRunning = 10
)

func init() {
	guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup, Doctor: doctor})
}

func main() {}

// create replaces a sandbox that runs already, since that is left from a create that was cut short.
func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	if err := stop(host); err != nil {
		return abi.Created{}, err
	}
	// A good start ends bwrap with a signal, so its exit code says little.
	started, err := host.Run("start")
	if err != nil {
		return abi.Created{}, err
	}
	up, err := running(host)
	if err != nil {
		return abi.Created{}, err
	}
	if !up {
		return abi.Created{}, failure("starting the sandbox", started)
	}
	created := abi.Created{State: "started", Home: home}
	if limits := sandbox.Resources; limits != nil && *limits != (abi.Resources{}) {
		created.Notices = []string{"terminal.container_cpu, container_memory and container_disk are not applied, " +
			"since bwrap has no limits; set them to 0"}
	}
	return created, nil
}

// execute looks first, because sandbox_gone is only for a command that has not started.
func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	up, err := running(host)
	if err != nil {
		return abi.Executed{}, err
	}
	if !up {
		return abi.Executed{}, abi.Errorf(abi.SandboxGone, "the sandbox has stopped")
	}
	return host.RunCommand("exec", request.Command)
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	if sandbox.State == "" && !works(host) {
		return nil // create never finished, and without bwrap it made nothing
	}
	return stop(host)
}

func works(host guest.Host) bool {
	result, err := host.Run("check")
	return err == nil && result.ExitCode == 0
}

func doctor(host guest.Host, _ abi.Sandbox) (abi.Diagnosis, error) {
	result, err := host.Run("check")
	if err != nil {
		return abi.Diagnosis{}, err
	}
	check := abi.Check{OK: true, Label: "bwrap", Detail: "can make a sandbox"}
	if result.ExitCode != 0 {
		check.OK, check.Detail = false, reason(result)
	}
	return abi.Diagnosis{Checks: []abi.Check{check}}, nil
}

func running(host guest.Host) (bool, error) {
	result, err := host.Run("running")
	if err != nil {
		return false, err
	}
	if result.ExitCode != 0 && result.ExitCode != exitRunning {
		return false, failure("looking for the sandbox", result)
	}
	return result.ExitCode == exitRunning, nil
}

// stop succeeds for a sandbox that does not run.
func stop(host guest.Host) error {
	result, err := host.Run("stop")
	if err != nil {
		return err
	}
	if result.ExitCode != 0 {
		return failure("clearing the sandbox", result)
	}
	return nil
}

func failure(doing string, result abi.ProcessResult) error {
	if strings.Contains(result.Stderr, "namespace") || strings.Contains(result.Stderr, "uid map") {
		return abi.Errorf(abi.Unsupported, "%s: %s", doing, reason(result)).
			WithHint("ask the machine's administrator to allow user namespaces")
	}
	return abi.Errorf(abi.Internal, "%s: %s", doing, reason(result)).WithHint("run `hermbox doctor`")
}

func reason(result abi.ProcessResult) string {
	if text := strings.TrimSpace(result.Stderr); text != "" {
		return text
	}
	return fmt.Sprint("bwrap ended with status ", result.ExitCode)
}
