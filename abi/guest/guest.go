// Package guest is the Go SDK for hermbox backend plugins.
//
// A plugin is a main package that calls [Register] from init, built with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared
//
// The package compiles natively too. Handlers reach the outside only through the
// [Host] that they are given, so a unit test calls them with one from
// [github.com/hermbox/hermbox/abi/guest/guesttest].
package guest

import (
	"encoding/json"

	"github.com/hermbox/hermbox/abi"
)

// A Backend is a plugin's handlers. Only Execute is required.
//
// Return an [abi.Error] to give a failure a kind and a hint.
type Backend struct {
	// Create makes the sandbox, or attaches to the one that has its ID.
	Create func(Host, abi.Sandbox) (abi.Created, error)
	// Execute runs one command and waits for it.
	Execute func(Host, abi.ExecuteRequest) (abi.Executed, error)
	// Cleanup stops or destroys the sandbox. One that is already gone is no error.
	Cleanup func(Host, abi.Sandbox) error
	// Doctor says whether the backend could work, without creating anything.
	Doctor func(Host, abi.Sandbox) (abi.Diagnosis, error)
	// Upload writes a file in a simple backend's sandbox. Without it, a command's input
	// travels in the text of scripts, which is far slower.
	Upload func(Host, abi.UploadRequest) error
}

var registered Backend

// Register makes b the plugin's backend. Call it from init: main never runs.
func Register(b Backend) { registered = b }

// Setting returns one of the sandbox's settings as a T: string, int, float64, bool,
// []string or map[string]string. One that is absent or of another type gives T's zero.
func Setting[T any](sandbox abi.Sandbox, name string) (value T) {
	if encoded, err := json.Marshal(sandbox.Settings[name]); err == nil {
		_ = json.Unmarshal(encoded, &value)
	}
	return value
}

// serve answers one call of an export.
func (b Backend) serve(host Host, export string, input []byte) []byte {
	switch export {
	case abi.ExportCreate:
		return answer(host, input, b.Create)
	case abi.ExportDoctor:
		return answer(host, input, b.Doctor)
	case abi.ExportCleanup:
		return answer(host, input, func(host Host, sandbox abi.Sandbox) (abi.None, error) {
			if b.Cleanup == nil {
				return abi.None{}, nil
			}
			return abi.None{}, b.Cleanup(host, sandbox)
		})
	case abi.ExportUpload:
		return answer(host, input, func(host Host, request abi.UploadRequest) (abi.None, error) {
			if b.Upload == nil {
				return abi.None{}, abi.Errorf(abi.Unsupported, "no Upload handler is registered")
			}
			return abi.None{}, b.Upload(host, request)
		})
	}
	if b.Execute == nil {
		return failure(abi.Errorf(abi.PluginFault, "no Execute handler is registered").
			WithHint("call guest.Register from init, not from main"))
	}
	return answer(host, input, b.Execute)
}

// answer runs a handler. One that is absent gives the zero result.
func answer[Request, Result any](host Host, input []byte, handler func(Host, Request) (Result, error)) []byte {
	var result Result
	if handler != nil {
		var request Request
		err := json.Unmarshal(input, &request)
		if err == nil {
			result, err = handler(host, request)
		}
		if err != nil {
			return failure(err)
		}
	}
	output, err := json.Marshal(abi.Reply[Result]{Result: &result})
	if err != nil {
		return failure(err)
	}
	return output
}

func failure(err error) []byte {
	output, _ := json.Marshal(abi.Reply[abi.None]{Error: abi.AsError(err)}) // strings always encode
	return output
}
