// The jail backend runs commands on this machine, confined to their workspace.
//
// The confinement is the host's, so there is little to do here: the plugin never
// sees a command, and has no say in what one may touch.
package main

import (
	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() {
	guest.Register(guest.Backend{Execute: execute, Doctor: doctor})
}

func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	return host.RunConfined(request.Command)
}

func doctor(host guest.Host, _ abi.Sandbox) (abi.Diagnosis, error) {
	return host.CheckConfined()
}

func main() {}
