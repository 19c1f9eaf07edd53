// Brokenbox is a backend for AcmeBox with the fault that terminal.brokenbox_fault names. Each fault
// is one that `hermbox plugins test` must find.
package main

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() { guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup}) }

func main() {}

func fault(sandbox abi.Sandbox) string { return guest.Setting[string](sandbox, "fault") }

func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	name := sandbox.ID
	if fault(sandbox) == "abandons" {
		name = strings.ToLower(rand.Text())
	}
	var box struct{ Home string }
	err := host.JSON("POST", guest.URL(sandbox, "url", "/v1/boxes"), map[string]any{"name": name}, &box)
	return abi.Created{State: name, Home: box.Home}, err
}

func run(host guest.Host, sandbox abi.Sandbox, script string) (abi.Executed, error) {
	var result struct {
		ExitCode int    `json:"exit_code"`
		Output   string `json:"output"`
	}
	url := guest.URL(sandbox, "url", "/v1/boxes/"+sandbox.State+"/exec")
	err := host.JSON("POST", url, map[string]any{"command": script}, &result)
	return abi.Executed{ExitCode: result.ExitCode, Output: result.Output}, err
}

func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	result, err := run(host, request.Sandbox, request.Script)
	if guest.Status(err) != 404 {
		return result, err
	}
	switch fault(request.Sandbox) {
	case "never-gone":
		return result, abi.Errorf(abi.Unreachable, "the box does not answer")
	case "recreates-quietly":
		if _, err := create(host, request.Sandbox); err != nil {
			return result, err
		}
		return run(host, request.Sandbox, request.Script)
	}
	return result, err
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	remove := func(keepFiles bool) error {
		path := fmt.Sprintf("/v1/boxes/%s?keep_files=%t", sandbox.State, keepFiles)
		return host.JSON("DELETE", guest.URL(sandbox, "url", path), nil, nil)
	}
	switch fault(sandbox) {
	case "does-nothing", "abandons":
		return nil
	case "wipes":
		return guest.IgnoreGone(remove(false))
	case "leaves-processes":
		if sandbox.Persistent {
			return nil
		}
		_, err := run(host, sandbox, "rm -f hermbox-conformance-*")
		return err
	case "fails-when-gone":
		if err := remove(sandbox.Persistent); err != nil {
			return abi.Errorf(abi.Internal, "the box could not be deleted")
		}
		return nil
	}
	return guest.IgnoreGone(remove(sandbox.Persistent))
}
