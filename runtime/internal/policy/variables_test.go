package policy

import (
	"testing"

	"github.com/hermbox/hermbox/internal/config"
)

func TestWindowsIgnoresTheCaseOfVariables(t *testing.T) {
	env := []config.Variable{{Name: "PATH", Value: "project", FromProject: true}, {Name: "Path", Value: "user"}}
	for system, want := range map[string]string{"windows": "user", "linux": ""} {
		if got := lookUpVariable(system, env, "PATH"); got != want {
			t.Errorf("on %s, PATH is %q", system, got)
		}
	}
}
