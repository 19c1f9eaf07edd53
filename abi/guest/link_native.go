//go:build !wasip1

package guest

import "github.com/hermbox/hermbox/abi"

// A native build has no host to import from.
var (
	importLog, importRead, importWrite, importClose, importWait, importSplice       hostFunction
	importHTTPRequest, importHTTPResponse, importWebSocketOpen, importWebSocketSend hostFunction
	importProcessRun, importConfinedRun, importConfinedCheck                        hostFunction
)

func exchange(hostFunction, []byte) []byte {
	return failure(abi.Errorf(abi.Unsupported, "there is no host outside WebAssembly").
		WithHint("get a Host from package guesttest in unit tests"))
}
