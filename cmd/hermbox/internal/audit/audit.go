// Package audit prints audits, and audits a bundled plugin by its name, for the command line and the HTTP API.
package audit

import (
	"errors"
	"slices"

	"github.com/hermbox/hermbox/builtin/bundled"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// ErrNotBundled says that no bundled plugin has the name.
var ErrNotBundled = errors.New("not a bundled plugin")

// Bundled reports all that the bundled plugin of that name can do.
func Bundled(rt *runtime.Runtime, name string) (*plugins.Report, error) {
	manager, err := rt.Plugins()
	if err != nil {
		return nil, err
	}
	backends, err := rt.Backends()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(backends, func(b runtime.BackendInfo) bool {
		return b.Name == name && b.Origin == backend.Bundled
	})
	if i < 0 {
		return nil, ErrNotBundled
	}
	file, err := bundled.Find(name)
	if err != nil {
		return nil, err
	}
	return manager.AuditBundled(file, backends[i].Flags), nil
}
