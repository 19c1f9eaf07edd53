// Package hostfuncs holds the functions that a plugin can import, grouped by the
// capability that gives them.
//
// It knows nothing of WebAssembly: a function takes bytes and returns bytes, and
// all that it may touch is in the [Call] that it is given.
package hostfuncs

import (
	"bytes"
	"encoding/json"

	"github.com/hermbox/hermbox/abi"
)

// A Capability is one row of the table that decides what a plugin is linked to.
type Capability struct {
	Name string
	// Allows says what the plugin may do, for a reviewer.
	Allows    string
	Functions []Function

	declared func(abi.Capabilities) bool
}

// A Function is one import of [abi.HostModule].
type Function struct {
	Name string

	serve func(*Call, []byte) []byte
}

// Table returns every capability.
func Table() []Capability {
	return []Capability{{
		Name:     "always",
		Allows:   "log, and read, write, wait on and splice the streams that it is given",
		declared: func(abi.Capabilities) bool { return true },
		Functions: []Function{
			{abi.FuncLog, plain((*Call).log)},
			{abi.FuncRead, withData((*Call).read)},
			{abi.FuncWrite, withData((*Call).write)},
			{abi.FuncClose, plain((*Call).close)},
			{abi.FuncWait, plain((*Call).wait)},
			{abi.FuncSplice, plain((*Call).splice)},
		},
	}, {
		Name:     "http",
		Allows:   "send HTTP requests to its origins and routes, with credentials that the host adds",
		declared: func(c abi.Capabilities) bool { return len(c.HTTP) > 0 },
		Functions: []Function{
			{abi.FuncHTTPRequest, withData((*Call).httpRequest)},
			{abi.FuncHTTPResponse, plain((*Call).httpResponse)},
		},
	}, {
		Name:     "websocket",
		Allows:   "open WebSockets to its origins and routes, with credentials that the host adds",
		declared: func(c abi.Capabilities) bool { return len(c.WebSocket) > 0 },
		Functions: []Function{
			{abi.FuncWebSocketOpen, plain((*Call).openWebSocket)},
			{abi.FuncWebSocketSend, withData((*Call).sendMessage)},
		},
	}, {
		Name:      "process",
		Allows:    "run its program on this machine, as you, with the arguments of its templates",
		declared:  func(c abi.Capabilities) bool { return c.Process != nil },
		Functions: []Function{{abi.FuncProcessRun, plain((*Call).runProcess)}},
	}, {
		Name:     "confined",
		Allows:   "have the host's command run on this machine, confined by the host",
		declared: func(c abi.Capabilities) bool { return c.Confined != nil },
		Functions: []Function{
			{abi.FuncConfinedRun, plain((*Call).runConfined)},
			{abi.FuncConfinedCheck, plain((*Call).checkConfined)},
		},
	}}
}

// DeclaredIn reports whether a manifest asks for c.
func (c Capability) DeclaredIn(declared abi.Capabilities) bool { return c.declared(declared) }

// Serve answers one block. A failure is a reply like any other.
func (f Function) Serve(call *Call, block []byte) []byte { return f.serve(call, block) }

// Serve answers one block for the named function, if the scope's manifest gives it. It
// lets a plugin that is compiled natively run against the real host.
func (c *Call) Serve(name string, block []byte) []byte {
	for _, capability := range Table() {
		for _, function := range capability.Functions {
			if function.Name == name && capability.DeclaredIn(c.scope.Manifest.Capabilities) {
				return function.Serve(c, block)
			}
		}
	}
	refusal := abi.Errorf(abi.Denied, "the plugin's capabilities do not give %.80q", name)
	return encode(abi.Reply[abi.None]{Error: refusal})
}

// MaxBlock is the size of the largest block that a function accepts.
const MaxBlock = abi.MaxData + 64<<10

// withData adapts a function that takes or gives raw data after its JSON.
func withData[Request, Result any](f func(*Call, Request, []byte) (Result, []byte, error)) func(*Call, []byte) []byte {
	return func(call *Call, block []byte) []byte {
		header, data, _ := bytes.Cut(block, []byte{0})
		var request Request
		if err := json.Unmarshal(header, &request); err != nil {
			return encode(abi.Reply[Result]{Error: abi.Errorf(abi.Invalid, "the request is not valid: %w", err)})
		}
		if len(data) > abi.MaxData {
			refusal := abi.Errorf(abi.LimitExceeded, "a block may carry %d bytes of data", abi.MaxData)
			return encode(abi.Reply[Result]{Error: refusal})
		}
		result, data, err := f(call, request, data)
		if err != nil {
			return encode(abi.Reply[Result]{Error: call.masker.error(err)})
		}
		reply := encode(abi.Reply[Result]{Result: &result})
		if len(data) > 0 {
			reply = append(append(reply, 0), data...)
		}
		return reply
	}
}

// plain adapts a function that speaks JSON alone.
func plain[Request, Result any](f func(*Call, Request) (Result, error)) func(*Call, []byte) []byte {
	return withData(func(call *Call, request Request, _ []byte) (Result, []byte, error) {
		result, err := f(call, request)
		return result, nil, err
	})
}

func encode[Result any](reply abi.Reply[Result]) []byte {
	block, _ := json.Marshal(reply) // the abi types always encode
	return block
}
