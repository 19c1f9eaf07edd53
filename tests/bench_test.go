package tests

import (
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// compare runs a subject and its baseline in turn, so that both meet the same noise,
// and reports their medians. An agent pauses between commands; a script does not.
func compare(b *testing.B, subject, baseline func()) { compareAfter(b, func() {}, subject, baseline) }

// compareAfter is [compare] with a step before each timed run of the subject, which is not timed.
func compareAfter(b *testing.B, prepare, subject, baseline func()) {
	for _, pace := range []struct {
		name  string
		pause time.Duration
	}{{"back-to-back", 0}, {"paused", 15 * time.Millisecond}} {
		b.Run(pace.name, func(b *testing.B) {
			subject() // warms what can be warm
			var times [2][]time.Duration
			for b.Loop() {
				for i, f := range []func(){subject, baseline} {
					if pace.pause == 0 {
						f() // so that each follows itself, and pays for what it left running
					}
					if i == 0 {
						prepare()
					}
					time.Sleep(pace.pause)
					began := time.Now()
					f()
					times[i] = append(times[i], time.Since(began))
				}
			}
			reportMedians(b, times[0], times[1])
		})
	}
}

func reportMedians(b *testing.B, subject, baseline []time.Duration) {
	median := func(all []time.Duration) float64 {
		slices.Sort(all)
		return all[len(all)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(subject), "ms")
	b.ReportMetric(median(baseline), "baseline-ms")
	b.ReportMetric(median(subject)/median(baseline), "x")
}

func succeed(b *testing.B, cmd *exec.Cmd) {
	if output, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%v: %v\n%s", cmd, err, output)
	}
}

func inProject(u *testenv.User, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir = u.Environ, u.Project
	return cmd
}

// bareBash returns a run of a command in the user's project, without hermbox.
func bareBash(b *testing.B, u *testenv.User, text string) func() {
	bash := must(exec.LookPath("bash"))
	return func() { succeed(b, inProject(u, bash, "-c", text)) }
}

func benchmarkOnThisMachine(b *testing.B, subject func(u *testenv.User, backend string) func()) {
	for _, backend := range []string{"local", "jail"} {
		b.Run(backend, func(b *testing.B) {
			u := testenv.NewUser(b)
			compare(b, subject(u, backend), bareBash(b, u, "/bin/true"))
		})
	}
}

func BenchmarkResident(b *testing.B) {
	benchmarkOnThisMachine(b, func(u *testenv.User, backend string) func() {
		rt := u.Open()
		return func() { output(b, rt, backend, "/bin/true") }
	})
}
