// Package bundled holds the plugins that ship inside hermbox, built from plugins-wasm.
// They are committed so that go install alone gives a complete program.
package bundled

import (
	"embed"
	"io/fs"
)

//go:generate go test . -update

//go:embed *.wasm.gz
var files embed.FS

// Files returns the plugins, each as NAME.wasm.gz.
func Files() fs.FS { return files }
