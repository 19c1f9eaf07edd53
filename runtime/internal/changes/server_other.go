//go:build !unix

package changes

import (
	"io/fs"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
)

func launch(string) error {
	return abi.Errorf(abi.Unsupported, "this system has no checkpoints").
		WithHint("set %s to false", config.KeyCheckpoints)
}

func hasOtherNames(fs.FileInfo) bool { return false }
