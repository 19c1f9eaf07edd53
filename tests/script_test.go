package tests

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// Scripts run the built program in $WORK/project, for a user whose home is $WORK/home
// and whose managed directory is $WORK/managed.
func TestScripts(t *testing.T) {
	t.Parallel()
	program(t, "../cmd/hermbox")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", binDir+string(filepath.ListSeparator)+os.Getenv("PATH"))
			env.Setenv("HOME", env.WorkDir+"/home")
			env.Setenv("HERMES_MANAGED_DIR", env.WorkDir+"/managed")
			env.Setenv("DOCKER_HOST", "unix://"+env.WorkDir+"/docker.sock") // doctor asks every backend
			env.Setenv("TERMINAL_ENV", "local")
			env.Cd = env.WorkDir + "/project"
			return errors.Join(os.MkdirAll(env.Cd, 0o755), testenv.ShareCompiled(env.WorkDir+"/home/.hermes"), os.MkdirAll(env.WorkDir+"/managed", 0o755))
		},
		Condition: func(name string) (bool, error) {
			if name != "jail" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return confine.Diagnose()[0].OK, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "field": field},
	})
}

// exits STATUS PROGRAM ARGS... is exec, for an exact exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// field PATH JSON compares one field of the JSON on stdout. A path is like a.0.b.
func field(ts *testscript.TestScript, _ bool, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	for step := range strings.SplitSeq(args[0], ".") {
		found := false
		switch container := value.(type) {
		case map[string]any:
			value, found = container[step]
		case []any:
			if i, err := strconv.Atoi(step); err == nil && i < len(container) {
				value, found = container[i], true
			}
		}
		if !found {
			ts.Fatalf("there is no %q in %s", step, args[0])
		}
	}
	if got := string(must(json.Marshal(value))); got != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}
