package tests

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// awaitSpare runs commands until a shell waits for the next one, and returns its pid.
func awaitSpare(t *testing.T, u *testenv.User, rt *runtime.Runtime, backend string) (pid string) {
	output(t, rt, backend, "true")
	output(t, rt, backend, "true")
	await(t, "a spare shell", func() bool {
		for _, process := range must(filepath.Glob("/proc/[0-9]*")) {
			if command, _ := os.ReadFile(process + "/cmdline"); !strings.Contains(string(command), "__hermbox_text") {
				continue
			}
			if env, _ := os.ReadFile(process + "/environ"); strings.Contains(string(env), "HOME="+u.Home) {
				pid = filepath.Base(process)
			}
		}
		return pid != ""
	})
	return pid
}

func TestSpareShellServesOneCommandAndEndsWithTheRuntime(t *testing.T) {
	onThisMachine(t, func(t *testing.T, u *testenv.User, backend string) {
		rt := u.Open()
		status := fileText("/proc/" + awaitSpare(t, u, rt, backend) + "/status")
		if got := output(t, rt, backend, "echo $$"); !strings.Contains(status, "\t"+got+"\nNSpgid:") {
			t.Errorf("the shell was %s, and the spare:\n%s", got, status)
		}
		spare := awaitSpare(t, u, rt, backend)
		noError(t, rt.Close())
		awaitGone(t, spare)
	})
}

func TestKilledSpareShellIsReplaced(t *testing.T) {
	onThisMachine(t, func(t *testing.T, u *testenv.User, backend string) {
		rt := u.Open()
		for round := range 20 {
			noError(t, syscall.Kill(must(strconv.Atoi(awaitSpare(t, u, rt, backend))), syscall.SIGKILL))
			if got := output(t, rt, backend, "echo >>ran; wc -l <ran"); got != strconv.Itoa(round+1) {
				t.Fatalf("%d commands ran %s times", round+1, got)
			}
		}
	})
}

func TestSpareShellNeverOutlivesItsPolicy(t *testing.T) {
	t.Parallel()
	u := jailUser(t)
	u.Write(u.Home+"/tools/file", "first")
	u.Configure("terminal: {jail_read: [~/tools]}")
	rt, read := u.Open(), "cat "+u.Home+"/tools/file"

	awaitSpare(t, u, rt, "jail")
	noError(t, os.Rename(u.Home+"/tools", u.Home+"/old"))
	u.Write(u.Home+"/tools/file", "second")
	wantOutput(t, run(t, rt, "jail", read), "second")

	awaitSpare(t, u, rt, "jail")
	u.Configure("")
	if result := run(t, rt, "jail", read); result.ExitCode == 0 {
		t.Errorf("without jail_read: %+v", result)
	}

	awaitSpare(t, u, rt, "local")
	u.Write(u.Profile+"/.env", "ADDED=yes")
	wantOutput(t, run(t, rt, "local", "echo $ADDED"), "yes")
}
