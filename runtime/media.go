package runtime

import "github.com/hermbox/hermbox/runtime/config"

func mediaKeys() []config.Key { return nil }
