// The daytona backend runs commands in Daytona's sandboxes.
//
// It uses the toolbox's one-shot call, which costs one request. A session would stream,
// but takes three to start, and passes output through a line reader that damages bytes.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() {
	guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup, Doctor: doctor, Upload: upload})
}

func main() {}

// A client serves one call for one sandbox. Its state is Daytona's id for it.
type client struct {
	host guest.Host
	abi.Sandbox
}

func (c client) setting(name string) string { return guest.Setting[string](c.Sandbox, name) }

// api makes a request about sandboxes that can safely arrive twice.
func (c client) api(method, path string, in, out any) error {
	return explain(guest.Retry(func() error {
		return c.host.JSON(method, guest.URL(c.Sandbox, "api_url", "/sandbox"+path), in, out)
	}))
}

func (c client) toolbox(id, path string) string {
	return guest.URL(c.Sandbox, "toolbox_url", "/"+id+path)
}

func explain(err error) error {
	switch status := guest.Status(err); {
	case status == 401:
		return guest.Hint(err, "check DAYTONA_API_KEY")
	case (status == 400 || status == 403) && strings.Contains(err.Error(), "limit exceeded"):
		// Not wrapped: callers take a 400 for a conflict of states, or for a disk that is too large.
		return abi.Errorf(abi.LimitExceeded, "%v", err).WithHint("lower terminal.container_cpu, container_memory or " +
			"container_disk, or archive stopped sandboxes in Daytona's dashboard, which keeps their files")
	}
	return err
}

// goneAsWrongURL is for a request that names no sandbox, and so cannot find one gone.
func goneAsWrongURL(err error) error {
	if err != nil && guest.IgnoreGone(err) == nil {
		return abi.Errorf(abi.NotConfigured, "%w", err).
			WithHint("check terminal.daytona_api_url and DAYTONA_API_URL, which end in /api")
	}
	return err
}

func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	c := client{host, request.Sandbox}
	const noLimit = 24 * 60 * 60 // left out, it may mean ten seconds
	timeout := request.TimeoutSeconds
	if timeout == 0 {
		timeout = noLimit
	}
	outgoing, err := guest.Request{Method: "POST", URL: c.toolbox(c.State, "/process/execute")}.
		WithJSON(map[string]any{"command": request.Script, "timeout": timeout})
	if err != nil {
		return abi.Executed{}, err
	}
	var response *guest.Response
	err = guest.RetryRefused(func() (err error) {
		if response, err = host.Do(outgoing); err != nil {
			return err
		}
		return response.Err()
	})
	if err != nil {
		return abi.Executed{}, fmt.Errorf("running a command: %w", c.explainRefusal(err))
	}
	return relay(host, response, request.Stdout)
}

// explainRefusal asks after the sandbox, since the proxy answers for a stopped one as for a
// bad request, and for a deleted one as for a wrong key. A 5xx may come after the command
// began, and stays what it is.
func (c client) explainRefusal(refusal error) error {
	status := guest.Status(refusal)
	if !slices.Contains([]int{400, 401, 404, 409}, status) {
		return refusal
	}
	found, err := c.find(c.State)
	switch {
	case guest.Status(err) == 404:
		return abi.Errorf(abi.SandboxGone, "the sandbox has been deleted")
	case err != nil:
		return fmt.Errorf("the toolbox answered %d, and asking after the sandbox failed: %w", status, err)
	case found.State != started:
		return abi.Errorf(abi.SandboxGone, "the sandbox is %s", found.State)
	case status == 404:
		return abi.Errorf(abi.NotConfigured, "%w", refusal).
			WithHint("the sandbox runs; check terminal.daytona_toolbox_url")
	}
	return explain(refusal)
}

// relay leaves the output to the host, and reads only the exit code.
func relay(host guest.Host, response *guest.Response, stdout abi.Handle) (abi.Executed, error) {
	rest, err := host.SpliceField(stdout, response.Body.Handle(), "result")
	if err != nil {
		return abi.Executed{}, err
	}
	answer, err := io.ReadAll(rest)
	if err != nil {
		return abi.Executed{}, fmt.Errorf("reading a command's output: %w", err)
	}
	var result struct{ ExitCode *int }
	switch {
	case json.Unmarshal(answer, &result) != nil || result.ExitCode == nil:
		return abi.Executed{}, abi.Errorf(abi.Unreachable, "the toolbox's answer has no exit code").
			WithHint("check terminal.daytona_toolbox_url")
	case *result.ExitCode < 0:
		return abi.Executed{}, abi.Errorf(abi.Unreachable, "the sandbox's shell did not start, or was killed").
			WithHint("check that the image has bash, and that the sandbox has memory to spare")
	}
	return abi.Executed{ExitCode: *result.ExitCode}, nil
}

func doctor(host guest.Host, sandbox abi.Sandbox) (abi.Diagnosis, error) {
	c := client{host, sandbox}
	check := guest.Check("API", c.setting("api_url")+" accepts DAYTONA_API_KEY", c.probe())
	return abi.Diagnosis{Checks: []abi.Check{check}}, nil
}

// probe fails unless the address is the API's, and the key is accepted there.
func (c client) probe() error { return goneAsWrongURL(c.api("GET", "?limit=1", nil, &struct{}{})) }
