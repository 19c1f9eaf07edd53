// Package tests exercises hermbox whole: the built program, and the runtime with its
// real backends.
package tests

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// binDir holds the programs that tests build. Any user may run them.
var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "hermbox-bin-"); err == nil {
		err = os.Chmod(binDir, 0o755)
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	// Many of these tests spend their time waiting, but with every backend at work more of them would
	// starve those that have short timeouts. The command line may still choose another number.
	perProcessor := 4
	if testenv.Thorough() {
		perProcessor = 2
	}
	if err := flag.Set("test.parallel", strconv.Itoa(perProcessor*goruntime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
	m.Run()
}

var built sync.Map // from a package's path to a func() error

// program builds a main package, once, and returns the executable's path.
func program(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(binDir, filepath.Base(pkg))
	build, _ := built.LoadOrStore(pkg, sync.OnceValue(func() error {
		if output, err := exec.Command("go", "build", "-o", path, pkg).CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", pkg, err, output)
		}
		return nil
	}))
	if err := build.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return path
}

// hermbox returns a run of the built program, by the user, in the project.
func hermbox(u *testenv.User, args ...string) *exec.Cmd {
	cmd := exec.Command(program(u.T, "../cmd/hermbox"), args...)
	cmd.Env, cmd.Dir = slices.Clone(u.Environ), u.Project
	return cmd
}

// run runs a command that hermbox must be able to run, in the default session.
func run(t testing.TB, rt *runtime.Runtime, backend, text string) runtime.Result {
	t.Helper()
	result, err := rt.Session("").Exec(t.Context(), command(backend, text))
	if err != nil {
		t.Fatalf("%s on %s: %v", text, backend, err)
	}
	return result
}

// output is [run] for a command that must succeed.
func output(t testing.TB, rt *runtime.Runtime, backend, text string) string {
	t.Helper()
	result := run(t, rt, backend, text)
	if result.ExitCode != 0 {
		t.Fatalf("%s on %s: %+v", text, backend, result)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func command(backend, text string) runtime.Command {
	return runtime.Command{Backend: backend, Text: text, Approved: true}
}
