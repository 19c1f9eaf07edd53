package tests

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
)

// bubblewrap is the least that a new sandbox can cost.
func bubblewrap(u *testenv.User) *exec.Cmd {
	return inProject(u, "bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp",
		"--unshare-all", "/bin/true")
}

// newcomer has a checkout, and no settings.
func newcomer(b *testing.B) *testenv.User {
	needPrograms(b, "bwrap", "git")
	testenv.NeedJail(b)
	u := testenv.NewUser(b).WithDefaultBackend()
	succeed(b, inProject(u, "git", "init", "-q"))
	return u
}

// BenchmarkStart times a whole run of the program.
func BenchmarkStart(b *testing.B) {
	const alone = "HERMBOX_NO_RESIDENT=1"
	for _, row := range []struct {
		name           string
		env            []string
		makeJail, vary bool
	}{
		{name: "jail"},
		{name: "jail-varied", vary: true},
		{name: "jail-alone", env: []string{alone}},
		{name: "jail-first", env: []string{alone}, makeJail: true},
		{name: "local", env: []string{"TERMINAL_ENV=local"}},
		{name: "local-varied", env: []string{"TERMINAL_ENV=local"}, vary: true},
		{name: "local-alone", env: []string{"TERMINAL_ENV=local", alone}},
	} {
		b.Run(row.name, func(b *testing.B) {
			u := newcomer(b)
			u.Environ = append(u.Environ, row.env...)
			rt, usual := u.Open(), u.Environ
			prepare := func() {
				if row.vary {
					u.Environ = slices.Concat(usual, []string{"RUN=" + rand.Text()})
				}
				if row.makeJail {
					noError(b, rt.Session("").Close(b.Context()))
				}
			}
			compareAfter(b, prepare, func() { succeed(b, hermbox(u, "exec", "--", "/bin/true")) },
				func() { succeed(b, bubblewrap(u)) })
		})
	}
}

// BenchmarkPeerStart is [BenchmarkStart] for other programs, in a network from which they cannot call their makers.
func BenchmarkPeerStart(b *testing.B) {
	if !testnet.IsInside() {
		rerunOnOwnNetwork(b)
		return
	}
	testnet.New(b)
	programs := os.Getenv("HERMBOX_TEST_AGENTS")
	// Codex's own program, without the Node.js script that starts it.
	codex, _ := filepath.Glob(programs + "/../@openai/codex-linux-*/vendor/*/bin/codex")
	for _, peer := range []struct {
		name string
		argv []string
	}{
		{"bash", []string{"bash", "-c", "/bin/true"}},
		{"codex-sandbox", append(codex, "sandbox", "--", "/bin/true")},
		{"sandbox-runtime", []string{programs + "/srt", "/bin/true"}},
	} {
		b.Run(peer.name, func(b *testing.B) {
			needPrograms(b, peer.argv[0])
			u := newcomer(b)
			compare(b, func() { succeed(b, inProject(u, peer.argv...)) }, func() { succeed(b, bubblewrap(u)) })
		})
	}
}

// BenchmarkFirstDoctor compares processor times: of doctor in a new profile, and of one run of bubblewrap.
func BenchmarkFirstDoctor(b *testing.B) {
	b.Run("paused", func(b *testing.B) {
		var times [2][]time.Duration
		for b.Loop() {
			u := newcomer(b)
			u.CompileAlone()
			for i, cmd := range []*exec.Cmd{hermbox(u, "doctor"), bubblewrap(u)} {
				succeed(b, cmd)
				times[i] = append(times[i], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
			}
		}
		reportMedians(b, times[0], times[1])
	})
}
