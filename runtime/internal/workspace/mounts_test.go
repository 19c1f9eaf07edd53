package workspace

import (
	"testing"

	"github.com/hermbox/hermbox/runtime/backend"
)

func TestMountsAreGuardedInAnyLetterCase(t *testing.T) {
	for path, refused := range map[string]bool{
		"/nonexistent/me/.Hermes": true, "/nonexistent/ME": true,
		"/nonexistent/me/.HERMES/.env": true, "/nonexistent/me/Project": false,
	} {
		if err := CheckMounts([]backend.Mount{{Host: path}},
			[]string{"/nonexistent/me/.hermes"}); (err != nil) != refused {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
