// Package hermbox carries the sources of the plugin SDK, which `hermbox plugins new` copies
// into a new plugin. To embed hermbox, start at [github.com/hermbox/hermbox/runtime].
package hermbox

import (
	"embed"
	"io/fs"
)

//go:embed LICENSE abi/*.go abi/guest
var sdk embed.FS

// SDK returns package abi and the packages below it, with their licence.
func SDK() fs.FS { return sdk }
