package tests

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// killAtRandom runs hermbox once to the end, to learn how long that takes, and then kills
// each further run at a random moment of it. check looks at what every run leaves.
func (a author) killAtRandom(args func(round int) []string, check func(round int)) {
	program(a.T, "../cmd/hermbox") // building it is no part of a run
	began := time.Now()
	a.hermbox(args(0)...)
	took, random := time.Since(began), rand.New(rand.NewPCG(1, 2))
	check(0)
	for round := 1; round <= 30; round++ {
		cmd := hermbox(a.User, args(round)...)
		noError(a.T, cmd.Start())
		time.Sleep(time.Duration(random.Int64N(int64(took))))
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		check(round)
	}
}

// quietly is [author.hermbox] for a run that must have nothing to warn of.
func (a author) quietly(args ...string) string {
	a.T.Helper()
	stdout, stderr := a.exits(0, hermbox(a.User, args...))
	if stderr != "" {
		a.T.Fatalf("%q: %s", args, stderr)
	}
	return stdout
}

func newIdlePluginUser(t *testing.T) author {
	t.Parallel()
	a := author{testenv.NewUser(t)}
	for i := range 2 {
		a.Write(fmt.Sprint(a.Project, "/", i, ".wasm"), string(idlePlugin(fmt.Sprint(i))))
		a.hermbox("plugins", "install", fmt.Sprint(i, ".wasm"))
	}
	return a
}

func TestKilledInstallLeavesOneWholeVersion(t *testing.T) {
	a := newIdlePluginUser(t)
	a.hermbox("plugins", "enable", "idle", "--yes")
	a.killAtRandom(func(round int) []string {
		return []string{"plugins", "install", fmt.Sprint(round%2, ".wasm")}
	}, func(int) {
		if list := a.quietly("plugins", "list"); !strings.Contains(list, " enabled ") {
			t.Fatal(list)
		}
	})
}

func TestKilledEnableGrantsAllOrNothing(t *testing.T) {
	a := newIdlePluginUser(t)
	a.killAtRandom(func(int) []string {
		return []string{"plugins", "enable", "idle", "--yes"}
	}, func(int) {
		if list := a.quietly("plugins", "list"); strings.Contains(list, " enabled ") {
			a.hermbox("plugins", "disable", "idle")
		} else if !strings.Contains(list, " disabled ") {
			t.Fatal(list)
		}
		a.quietly("log")
	})
}

func TestKilledConfigSetLeavesTheOldFileOrTheNew(t *testing.T) {
	t.Parallel()
	a := author{testenv.NewUser(t)}
	file := func(timeout int) string {
		return fmt.Sprintf("terminal:\n  timeout: %d\n%s", timeout, strings.Repeat("# a comment to keep\n", 5000))
	}
	last := file(1)
	a.Configure(last)
	a.killAtRandom(func(round int) []string {
		return []string{"config", "set", "terminal.timeout", fmt.Sprint(100 + round)}
	}, func(round int) {
		got := string(must(os.ReadFile(a.Profile + "/config.yaml")))
		if got != last && got != file(100+round) {
			t.Fatalf("the file has %d bytes: %.80q", len(got), got)
		}
		last = got
	})
	a.hermbox("config", "set", "terminal.timeout", "1") // no lock is left
}

func TestKilledExecKeepsAllOfItsChangesOrNone(t *testing.T) {
	for _, backend := range []string{"local", "jail"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			if backend == "jail" {
				testenv.NeedJail(t)
			}
			a := author{testenv.NewUser(t)}
			a.Configure("terminal: {backend: " + backend + "}")
			a.hermbox("exec", "--", "true")
			a.killAtRandom(func(round int) []string {
				return []string{"exec", "--session", "s", "--", fmt.Sprintf("mkdir -p %s/%d && cd $_; export N=%[2]d; f() { echo %[2]d; }", a.Project, round)}
			}, func(int) {
				a.quietly("exec", "--session", "s", "--", `[[ $N && $N == "$(f)" && $PWD == */$N ]]`)
				a.quietly("log")
			})
			a.hermbox("sessions", "purge")
		})
	}
}
