package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	c := client{host, request.Sandbox}
	s := c.state()
	if s.SandboxID == "" {
		return abi.Executed{}, abi.Errorf(abi.SandboxGone, "the sandbox has not been created")
	}
	defer c.renewLease(s)()
	response, err := c.startOrResume(s.SandboxID, request.Script, time.Duration(request.TimeoutSeconds)*time.Second)
	if err != nil {
		return abi.Executed{}, fmt.Errorf("running a command: %w", err)
	}
	exitCode, err := follow(response.Body, host.Stream(request.Stdout))
	return abi.Executed{ExitCode: exitCode}, err
}

// startOrResume asks the API about a sandbox that does not answer. The proxy says the same of one
// that is paused as of one that is deleted.
func (c client) startOrResume(id, script string, timeout time.Duration) (*guest.Response, error) {
	response, err := c.start(script, timeout)
	// A refusal may be the host's, which has no token after the API key has changed.
	notStarted := refusedWith(err, 502, "sandbox was not found") || err != nil && abi.AsError(err).Kind == abi.Denied
	if !notStarted && guest.Status(err) != 502 {
		return response, err
	}
	if err := c.connect(id); err != nil {
		return nil, err
	}
	if !notStarted {
		return nil, err // any gateway may say 502, and after the command has started
	}
	return c.start(script, timeout)
}

// start runs a script, with both of its outputs on stdout so that they keep their order.
func (c client) start(script string, timeout time.Duration) (response *guest.Response, _ error) {
	message, err := json.Marshal(map[string]any{
		"process": map[string]any{"cmd": "/bin/sh", "args": []string{"-c", "exec 2>&1\n" + script}},
		"stdin":   false,
	})
	if err != nil {
		return nil, err
	}
	request := guest.Request{
		Method: "POST", URL: c.envdURL("/process.Process/Start"), Body: frame(message),
		Headers: map[string]string{
			"Content-Type":             "application/connect+json",
			"Connect-Protocol-Version": "1",
			"Keepalive-Ping-Interval":  "50",
		},
	}
	if timeout > 0 {
		request.Headers["Connect-Timeout-Ms"] = strconv.FormatInt(timeout.Milliseconds(), 10)
	}
	err = guest.RetryRefused(func() (err error) {
		if response, err = c.host.Do(request); err != nil {
			return err
		}
		return response.Err()
	})
	return response, err
}
