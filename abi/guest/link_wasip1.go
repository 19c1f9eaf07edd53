package guest

import (
	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest/kernel"
)

//go:wasmexport create
func exportCreate() int32 { return export(abi.ExportCreate) }

//go:wasmexport execute
func exportExecute() int32 { return export(abi.ExportExecute) }

//go:wasmexport cleanup
func exportCleanup() int32 { return export(abi.ExportCleanup) }

//go:wasmexport doctor
func exportDoctor() int32 { return export(abi.ExportDoctor) }

//go:wasmexport upload
func exportUpload() int32 { return export(abi.ExportUpload) }

// export returns zero even for a failure, which travels in the reply.
func export(name string) int32 {
	kernel.Output(registered.serve(Host{}, name, kernel.Input()))
	return 0
}

func exchange(function hostFunction, block []byte) []byte {
	// The kernel never joins freed blocks, so a long stream of them in varied sizes would
	// slow it and then fill it. Nothing there is needed once the reply has been copied.
	defer resetKernel()
	return kernel.Call(function, block)
}

//go:wasmimport extism:host/env reset
func resetKernel()

//go:wasmimport extism:host/user log
func importLog(uint64) uint64

//go:wasmimport extism:host/user read
func importRead(uint64) uint64

//go:wasmimport extism:host/user write
func importWrite(uint64) uint64

//go:wasmimport extism:host/user close
func importClose(uint64) uint64

//go:wasmimport extism:host/user wait
func importWait(uint64) uint64

//go:wasmimport extism:host/user splice
func importSplice(uint64) uint64

//go:wasmimport extism:host/user http_request
func importHTTPRequest(uint64) uint64

//go:wasmimport extism:host/user http_response
func importHTTPResponse(uint64) uint64

//go:wasmimport extism:host/user websocket_open
func importWebSocketOpen(uint64) uint64

//go:wasmimport extism:host/user websocket_send
func importWebSocketSend(uint64) uint64

//go:wasmimport extism:host/user process_run
func importProcessRun(uint64) uint64

//go:wasmimport extism:host/user confined_run
func importConfinedRun(uint64) uint64

//go:wasmimport extism:host/user confined_check
func importConfinedCheck(uint64) uint64
