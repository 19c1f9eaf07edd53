package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// A program stands in for bwrap. The templates themselves are tried by `hermbox plugins test`.
type program struct {
	up       bool
	commands int
	// broken, if set, is what every template fails with.
	broken string
}

func (p *program) run(template string) abi.ProcessResult {
	switch {
	case p.broken != "":
		return abi.ProcessResult{ExitCode: 1, Stderr: p.broken}
	case template == "start" || template == "stop":
		p.up = template == "start"
	case template == "running" && p.up:
		return abi.ProcessResult{ExitCode: exitRunning}
	case template == "exec":
		p.commands++
		return abi.ProcessResult{ExitCode: 3}
	}
	return abi.ProcessResult{}
}

func (p *program) host(t *testing.T) guest.Host {
	return guest.Host{Fake: func(_ string, block []byte) []byte {
		header, _, _ := strings.Cut(string(block), "\x00")
		var request abi.ProcessRequest
		if err := json.Unmarshal([]byte(header), &request); err != nil {
			t.Fatal(err)
		}
		result := p.run(request.Template)
		reply, _ := json.Marshal(abi.Reply[abi.ProcessResult]{Result: &result}) // plain data always encodes
		return reply
	}}
}

func TestLifeOfASandbox(t *testing.T) {
	var p program
	host := p.host(t)
	created, err := create(host, abi.Sandbox{Resources: &abi.Resources{MemoryMB: 512}})
	if err != nil || len(created.Notices) != 1 {
		t.Fatalf("create gave %+v, %v; want a notice about the limit", created, err)
	}
	request := abi.ExecuteRequest{Sandbox: abi.Sandbox{State: created.State}, Command: 1}
	if got, err := execute(host, request); got.ExitCode != 3 || err != nil {
		t.Errorf("execute gave %+v, %v", got, err)
	}
	for range 2 {
		if err := cleanup(host, request.Sandbox); err != nil {
			t.Errorf("cleanup gave %v", err)
		}
	}
	if _, err := execute(host, request); err == nil || abi.AsError(err).Kind != abi.SandboxGone || p.commands != 1 {
		t.Errorf("after cleanup, execute gave %v, and %d commands have run", err, p.commands)
	}
}

func TestAMachineWithoutUserNamespaces(t *testing.T) {
	p := program{broken: "bwrap: No permissions to create new namespace"}
	host := p.host(t)
	if got, err := doctor(host, abi.Sandbox{}); err != nil || got.Checks[0].OK || got.Checks[0].Detail != p.broken {
		t.Errorf("doctor gave %+v, %v", got, err)
	}
	if _, err := create(host, abi.Sandbox{}); err == nil || abi.AsError(err).Kind != abi.Unsupported {
		t.Errorf("create gave %v", err)
	}
	if err := cleanup(host, abi.Sandbox{}); err != nil {
		t.Errorf("cleanup after that gave %v", err)
	}
}
