//go:build wasip1

// The jail backend runs commands on this machine, confined to their workspace.
//
// The confinement is the host's: the plugin never sees a command, and has no say
// in what one may touch. Each export's input is already a valid request for the
// host function, and the host's reply a valid output, so the plugin passes them on
// unread. That spares it a JSON codec, and every CLI run the time to load one.
package main

import "github.com/hermbox/hermbox/abi/guest/kernel"

//go:wasmexport execute
func execute() int32 { return reply(kernel.Call(confinedRun, kernel.Input())) }

//go:wasmexport doctor
func doctor() int32 { return reply(kernel.Call(confinedCheck, kernel.Input())) }

// The host ends a jail's processes itself, so that no plugin can keep one alive.
//
//go:wasmexport cleanup
func cleanup() int32 { return reply([]byte(`{"result":{}}`)) }

func reply(output []byte) int32 {
	kernel.Output(output)
	return 0
}

//go:wasmimport extism:host/user confined_run
func confinedRun(uint64) uint64

//go:wasmimport extism:host/user confined_check
func confinedCheck(uint64) uint64

func main() {}
