package hostfuncs

import (
	"slices"

	"github.com/hermbox/hermbox/abi"
)

// CheckReady says what a plugin lacks to reach its service or its program: an address, a
// credential, or the program itself. It runs nothing, and uses no network.
func (s Scope) CheckReady() error {
	declared := s.Manifest.Capabilities
	if declared.Process != nil {
		_, err := findProgram(declared.Process.Programs, s.Sandbox.Host.HelperEnv())
		return err
	}
	origins := slices.Concat(declared.HTTP, declared.WebSocket)
	// One that has no address may be optional, as long as another has one.
	inUse := slices.DeleteFunc(slices.Clone(origins), func(origin abi.Origin) bool {
		address, _ := s.resolve(origin)
		return address == ""
	})
	if len(inUse) == 0 {
		return s.explainRefusal(origins, true, nil)
	}
	for _, origin := range inUse {
		if origin.Credential == nil {
			continue
		}
		if _, err := s.secret(origin.Credential.Env); err != nil {
			return err
		}
	}
	return s.explainRefusal(inUse, false, nil)
}
