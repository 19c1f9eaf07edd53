// The acmebox backend runs commands in AcmeBox, a made-up sandbox service. It is the
// tutorial's plugin, and complete: sessions, streams, timeouts and files are the host's.
//
// Nothing here touches ACMEBOX_TOKEN. The manifest names it, and the host adds it to
// each request.
package main

import (
	"fmt"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() {
	guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup, Doctor: doctor})
}

func main() {}

// boxes returns a URL below the collection of boxes.
func boxes(sandbox abi.Sandbox, path string) string {
	return guest.URL(sandbox, "url", "/v1/boxes"+path)
}

// create names the box after the sandbox. Asking for one that exists attaches to it,
// and cleanup can find a box even if create never returned.
func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	var box struct {
		Home string `json:"home"`
	}
	if err := host.JSON("POST", boxes(sandbox, ""), map[string]any{"name": sandbox.ID}, &box); err != nil {
		return abi.Created{}, fmt.Errorf("creating a box: %w", err)
	}
	return abi.Created{Home: box.Home}, nil
}

// execute turns a 404 into sandbox_gone, at which the host creates the box again.
func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	var result struct {
		// A pointer, so that an answer without one cannot pass for success.
		ExitCode *int   `json:"exit_code"`
		Output   string `json:"output"`
	}
	command := map[string]any{"command": request.Script, "timeout": request.TimeoutSeconds}
	if err := host.JSON("POST", boxes(request.Sandbox, "/"+request.Sandbox.ID+"/exec"), command, &result); err != nil {
		return abi.Executed{}, fmt.Errorf("running a command: %w", err)
	}
	if result.ExitCode == nil {
		return abi.Executed{}, abi.Errorf(abi.Unreachable, "the service's answer has no exit code").
			WithHint("check terminal.acmebox_url")
	}
	return abi.Executed{ExitCode: *result.ExitCode, Output: result.Output}, nil
}

// cleanup stops the box, and keeps its files if the sandbox is persistent.
func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	url := boxes(sandbox, fmt.Sprintf("/%s?keep_files=%t", sandbox.ID, sandbox.Persistent))
	return guest.IgnoreGone(host.JSON("DELETE", url, nil, nil))
}

// doctor may create nothing, so it asks for a box without a name. The service checks
// the token first, and only then finds fault with the request.
func doctor(host guest.Host, sandbox abi.Sandbox) (abi.Diagnosis, error) {
	check := abi.Check{OK: true, Label: "AcmeBox API", Detail: "the token is accepted"}
	switch err := host.JSON("POST", boxes(sandbox, ""), map[string]any{}, nil); {
	case err == nil:
		check.OK, check.Detail = false, "the service does not answer as AcmeBox does"
	case guest.Status(err) != 400:
		check.OK, check.Detail = false, err.Error()
	}
	return abi.Diagnosis{Checks: []abi.Check{check}}, nil
}
