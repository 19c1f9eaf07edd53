package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// A line is one of a command's stream: the command first and last, and its output between.
type line struct {
	Command struct {
		ID       string
		ExitCode *int
	}
	Stream string
	// Data is the output, or its length if the host has taken it, or else a failure.
	Data json.RawMessage
}

// eachLine reads a stream to its end, so that the connection can serve again.
func eachLine(stream *guest.Stream, use func(line)) error {
	defer stream.Close()
	for lines := json.NewDecoder(stream); ; {
		var next line
		switch err := lines.Decode(&next); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return abi.Errorf(abi.Unreachable, "%w", err)
		case next.Stream == "error":
			return abi.Errorf(abi.Unreachable, "Vercel reported %.300s", next.Data)
		}
		use(next)
	}
}

// start runs a script. Its output is one stream, so that a replay has it in the same order.
func (c *client) start(script string, timeout time.Duration) (*guest.Response, error) {
	command := map[string]any{
		"command": "sh", "args": []string{"-c", "exec 2>&1\n" + script},
		"env": struct{}{}, "sudo": false, "wait": true, "logs": true,
	}
	if timeout > 0 {
		command["timeout"] = timeout.Milliseconds()
	}
	request, err := guest.Request{Method: "POST", URL: c.sessionURL("/cmd")}.WithJSON(command)
	if err != nil {
		return nil, err
	}
	return c.open(request)
}

func (c *client) open(request guest.Request) (*guest.Response, error) {
	response, err := c.host.Do(request)
	if err != nil {
		return nil, err
	}
	return response, explain(response.Err())
}

func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	c, err := recorded(host, request.Sandbox)
	if err != nil {
		return abi.Executed{}, err
	}
	defer c.renewLease()()
	var response *guest.Response
	err = guest.RetryRefused(func() (err error) {
		response, err = c.start(request.Script, time.Duration(request.TimeoutSeconds)*time.Second)
		return err
	})
	if isStopping(err) {
		err = abi.Errorf(abi.SandboxGone, "the session is stopping")
	}
	if err != nil {
		return abi.Executed{}, fmt.Errorf("running a command: %w", err)
	}
	return c.follow(response, request.Stdout)
}

// follow leaves the output to the host. The command has started, so no error from here on
// may say that the sandbox is gone.
func (c *client) follow(response *guest.Response, stdout abi.Handle) (abi.Executed, error) {
	rest, err := c.host.SpliceField(stdout, response.Body.Handle(), "data")
	if err != nil {
		return abi.Executed{}, err
	}
	var (
		id        string
		exitCode  *int
		delivered int
	)
	broken := eachLine(rest, func(l line) {
		var length int
		_ = json.Unmarshal(l.Data, &length) // the command's own lines have none
		id, exitCode, delivered = cmp.Or(l.Command.ID, id), cmp.Or(l.Command.ExitCode, exitCode), delivered+length
	})
	if exitCode != nil {
		return abi.Executed{ExitCode: *exitCode}, nil
	}
	err = cmp.Or(broken, errors.New("it has no exit code"))
	if id != "" {
		var result abi.Executed
		if result, err = c.replay(id, delivered); err == nil {
			return result, nil
		}
	}
	// Not wrapped: the command has started, so no status may lead a caller to run it again.
	return abi.Executed{}, abi.Errorf(abi.Unreachable, "the command's stream broke off: %v", err).
		WithHint("the command may have run; check before running it again")
}

// replay gets what a broken stream did not deliver, without running anything.
func (c *client) replay(id string, delivered int) (abi.Executed, error) {
	var output string
	err := guest.Retry(func() error {
		response, err := c.open(guest.Request{Method: "GET", URL: c.sessionURL("/cmd/" + id + "/logs")})
		if err == nil {
			output, err = readLogs(response)
		}
		return err
	})
	var last line
	if err == nil {
		err = c.api("GET", c.sessionURL("/cmd/"+id, "wait", "true"), nil, &last)
	}
	if err != nil {
		return abi.Executed{}, err
	}
	if last.Command.ExitCode == nil || len(output) < delivered {
		return abi.Executed{}, errors.New("its replay is incomplete")
	}
	return abi.Executed{ExitCode: *last.Command.ExitCode, Output: output[delivered:]}, nil
}

// readLogs decodes output in the plugin, which is slow: it is for the small and the rare.
func readLogs(response *guest.Response) (string, error) {
	var output strings.Builder
	err := eachLine(response.Body, func(l line) {
		var text string
		_ = json.Unmarshal(l.Data, &text) // the command's own lines have none
		output.WriteString(text)
	})
	return output.String(), err
}
