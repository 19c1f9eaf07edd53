// The singularity backend runs commands in an instance of Apptainer or Singularity.
//
// Every command line is in the manifest; this code only chooses among them. The instance's
// files are in the sandbox's directory, which the host removes unless they are to persist.
package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// home is where the templates mount the sandbox's own, whoever the user is.
const home = "/root"

func init() {
	guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup, Doctor: doctor})
}

func main() {}

// create replaces an instance that is there already. The host has no record of one that is
// ready, so it is left from a create that was cut short, perhaps with other settings.
func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	if err := checkImage(sandbox); err != nil {
		return abi.Created{}, err
	}
	if err := stop(host); err != nil {
		return abi.Created{}, err
	}
	notices, err := start(host, *sandbox.Resources)
	if err != nil {
		return abi.Created{}, err
	}
	watch, err := host.Run("watch")
	switch {
	case err != nil:
		return abi.Created{}, err
	case watch.ExitCode != 0:
		return abi.Created{}, abi.Errorf(abi.Unsupported, "the image cannot run bash: %s", errorMessage(watch)).
			WithHint("set terminal.singularity_image to an image that has bash")
	case strings.TrimSpace(watch.Stdout) == "0":
		notices = append(notices,
			"hermbox runs as root, so commands can change this machine's kernel settings; run it as an ordinary user")
	}
	return abi.Created{State: "started", Home: home, Notices: notices}, nil
}

// checkImage refuses a path that the program would look for in /.
func checkImage(sandbox abi.Sandbox) error {
	image := guest.Setting[string](sandbox, "image")
	if !strings.HasPrefix(image, "/") && !strings.Contains(image, ":") {
		return abi.Errorf(abi.NotConfigured,
			"terminal.singularity_image is %q, which is neither an address nor an absolute path", image).
			WithHint("write it as docker://NAME or as /path/to/image.sif")
	}
	return nil
}

func start(host guest.Host, resources abi.Resources) (notices []string, _ error) {
	if resources.DiskMB != 0 {
		notices = append(notices,
			"terminal.container_disk is not applied, since an overlay directory has no size; set it to 0")
	}
	result, err := host.Run("start")
	limited := resources.CPU != 0 || resources.MemoryMB != 0
	if why := errorMessage(result); err == nil && result.ExitCode != 0 && limited && strings.Contains(why, "cgroup") {
		notices = append(notices, "terminal.container_cpu and terminal.container_memory are not applied: "+why)
		result, err = host.Run("start_unlimited")
	}
	if err != nil || result.ExitCode == 0 {
		return notices, err
	}
	why := errorMessage(result)
	switch {
	case strings.Contains(why, "namespace"):
		return nil, abi.Errorf(abi.Unsupported, "the instance did not start: %s", why).
			WithHint("ask the machine's administrator to allow user namespaces")
	case strings.Contains(why, "/dev/fuse"):
		return nil, abi.Errorf(abi.Unsupported, "the instance did not start: %s", why).
			WithHint("without FUSE, set terminal.singularity_image to a directory made by `apptainer build --sandbox`")
	case strings.Contains(why, "dial tcp"):
		return nil, abi.Errorf(abi.Unreachable, "the image could not be fetched: %s", why).
			WithHint("check the network, or set terminal.singularity_image to a .sif file")
	}
	return nil, abi.Errorf(abi.NotConfigured, "the instance did not start: %s", why).
		WithHint("check terminal.singularity_image")
}

// execute looks first, because a failure of the program cannot be told from the command's.
func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	if up, err := running(host); err != nil {
		return abi.Executed{}, err
	} else if !up {
		return abi.Executed{}, abi.Errorf(abi.SandboxGone, "the instance has stopped")
	}
	return host.RunCommand("exec", request.Command)
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	err := stop(host)
	if sandbox.State == "" && err != nil && abi.AsError(err).Kind == abi.NotConfigured {
		return nil // without the program, nothing was made
	}
	return err
}

func stop(host guest.Host) error {
	if up, err := running(host); !up {
		return err
	}
	result, err := host.Run("stop")
	if err != nil || result.ExitCode == 0 {
		return err
	}
	if up, err := running(host); !up {
		return err // it ended by itself meanwhile
	}
	return abi.Errorf(abi.Internal, "the instance did not stop: %s", errorMessage(result)).
		WithHint("see `apptainer instance list`")
}

func running(host guest.Host) (bool, error) {
	result, err := host.Run("list")
	if err != nil {
		return false, err
	}
	var list struct{ Instances []struct{} }
	err = json.Unmarshal([]byte(result.Stdout), &list)
	if result.ExitCode != 0 || err != nil {
		return false, abi.Errorf(abi.Unreachable, "the instances cannot be listed: %s", errorMessage(result)).
			WithHint("check that `apptainer instance list` works")
	}
	return len(list.Instances) > 0, nil
}

func doctor(host guest.Host, sandbox abi.Sandbox) (abi.Diagnosis, error) {
	result, err := host.Run("version")
	if err != nil {
		return abi.Diagnosis{}, err
	}
	program := abi.Check{OK: true, Label: "program", Detail: strings.TrimSpace(result.Stdout)}
	if result.ExitCode != 0 {
		program.OK, program.Detail = false, errorMessage(result)
	}
	image := abi.Check{OK: true, Label: "image", Detail: guest.Setting[string](sandbox, "image")}
	if err := checkImage(sandbox); err != nil {
		image.OK, image.Detail = false, err.Error()
	}
	return abi.Diagnosis{Checks: []abi.Check{program, image}}, nil
}

// errorMessage returns the first fatal message. Those after it only say that the start failed.
func errorMessage(result abi.ProcessResult) string {
	for _, level := range []string{"FATAL:", "ERROR"} {
		_, rest, ok := strings.Cut(result.Stderr, level)
		if ok && !strings.Contains(firstLine(rest), "while executing starter") {
			return firstLine(rest)
		}
	}
	return fmt.Sprintf("status %d: %s", result.ExitCode, strings.TrimSpace(result.Stderr))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.Trim(line, " :")
}
