package protect

import (
	"slices"
	"time"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A Scope is what one jail can write. Its paths are absolute, with no links in them.
type Scope struct {
	// Roots are the directories to protect: the workspace, and those in jail_write.
	Roots []string
	// Open is jail_write. A protected path that is named here is left alone. It need not exist.
	Open []string
	// Private directories are jails' own. Nothing in them is protected, so nothing in
	// Roots may send git there.
	Private []string
	// Hidden is jail_hide. What is there must not be moved to where commands can read it.
	Hidden []string

	// Home is the user's, and GitConfigs are the user's and the system's git configuration files.
	Home       string
	GitConfigs []string
	// Store is shared by all of the user's jails, and is out of their reach.
	Store Store
}

// A Use is what the jails of a workspace have been doing.
type Use struct {
	// Orphans counts their processes that have outlived a command.
	Orphans int
	// None of their processes ran between Active and Sampled, which is zero if there are none.
	Active, Sampled time.Time
	// Contested are the roots of other workspaces' jails that may have been at work.
	Contested []string
}

// ScopeOf returns the scope of a jail.
func ScopeOf(access backend.Access) Scope {
	p := access.Protection
	scope := Scope{Open: p.Open, Home: p.UserHome, GitConfigs: p.GitConfigs, Store: Store(p.Store)}
	scope.Private = slices.Clone(p.Sandboxes)
	for _, path := range access.Denied {
		scope.Hidden = append(scope.Hidden, path, paths.Resolve(path))
	}
	for _, path := range access.Write {
		if path == access.Home || path == access.Temp {
			scope.Private = append(scope.Private, path)
		} else {
			scope.Roots = append(scope.Roots, path)
		}
	}
	return scope
}

// rootOf returns the outermost root that holds path, or "".
func (s Scope) rootOf(path string) (found string) {
	for _, root := range s.Roots {
		if paths.Within(path, root) && (found == "" || len(root) < len(found)) {
			found = root
		}
	}
	return found
}

// outermost returns the roots that lie in no other.
func (s Scope) outermost() []string {
	roots := slices.Compact(slices.Sorted(slices.Values(s.Roots)))
	return slices.DeleteFunc(roots, func(root string) bool { return s.rootOf(root) != root })
}

// opens reports whether one of open names path, or a folder above it that is itself protected by r.
func opens(open []string, path string, r rule) bool {
	return slices.ContainsFunc(open, func(named string) bool {
		return paths.Within(path, named) && paths.Within(named, r.top)
	})
}
