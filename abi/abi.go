// Package abi is the contract between hermbox and a backend plugin: the
// manifest, the messages that cross the boundary, and the kinds of error.
//
// Plugin authors who write Go should start at [github.com/hermbox/hermbox/abi/guest].
//
// Every message is JSON. Both sides ignore fields that they do not know, so a
// field can be added without changing [Version].
package abi

// Version is the ABI that this package describes. A host refuses a plugin whose
// manifest names a later one.
const Version = 1

// ManifestSection is the WebAssembly custom section that holds a plugin's
// [Manifest] as YAML.
const ManifestSection = "hermbox.manifest"

// HostModule is the import module of the host functions. It is Extism's
// default, so every PDK can reach it.
const HostModule = "extism:host/user"

// The functions that a plugin exports. Execute and cleanup are required.
const (
	ExportCreate  = "create"
	ExportExecute = "execute"
	ExportCleanup = "cleanup"
	ExportDoctor  = "doctor"
	ExportUpload  = "upload"
)

// A Reply is the answer to any call, in either direction. Exactly one field is
// set.
type Reply[T any] struct {
	Result *T     `json:"result,omitempty"`
	Error  *Error `json:"error,omitempty"`
}

// None is the request or result of a call that carries no data.
type None struct{}
