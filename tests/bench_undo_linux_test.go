package tests

import (
	"fmt"
	"os"
	"testing"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// withLargeCheckouts gives each benchmark a committed tree of files of about 1 KB, ten to a folder.
func withLargeCheckouts(b *testing.B, benchmark func(*testing.B, *testenv.User)) {
	testenv.NeedJail(b)
	for _, files := range []int{5_000, 50_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			u := testenv.NewUser(b).WithDefaultBackend()
			for i := range files {
				var text []byte
				for line := range 30 {
					text = fmt.Appendf(text, "func f%d() int { return %d }\n", line, i*line)
				}
				u.Write(fmt.Sprintf("%s/d%d/d%d/f%d.go", u.Project, i/500, i/10%50, i%10), string(text))
			}
			bareBash(b, u, "git init -q && git add -A && git -c gc.auto=0 -c user.name=A -c user.email=a@example.com "+
				"commit -qm first && git gc -q")()
			b.Cleanup(func() { _ = hermbox(u, "sessions", "purge").Run() })
			benchmark(b, u)
		})
	}
}

// withoutCheckpoints returns another user of the same project.
func withoutCheckpoints(b *testing.B, u *testenv.User) *testenv.User {
	other := testenv.NewUser(b).WithDefaultBackend()
	other.Project = u.Project
	other.Configure("terminal: {checkpoints: false}")
	b.Cleanup(func() { _ = hermbox(other, "sessions", "purge").Run() })
	return other
}

// BenchmarkCheckpoint compares commands with checkpoints and without. What they add to a whole run is to be
// held against the baseline of git-status.
func BenchmarkCheckpoint(b *testing.B) {
	withLargeCheckouts(b, func(b *testing.B, u *testenv.User) {
		other := withoutCheckpoints(b, u)
		with, without := u.Open(), other.Open()
		wholeRun := func(u *testenv.User) func() {
			return func() { succeed(b, hermbox(u, "exec", "--", "/bin/true")) }
		}
		b.Run("resident", func(b *testing.B) {
			compare(b, func() { output(b, with, "", "/bin/true") }, func() { output(b, without, "", "/bin/true") })
		})
		b.Run("program", func(b *testing.B) { compare(b, wholeRun(u), wholeRun(other)) })
		b.Run("git-status", func(b *testing.B) { compare(b, wholeRun(u), bareBash(b, u, "git status --porcelain")) })
		b.Run("one-file", func(b *testing.B) {
			const text = "echo $RANDOM >d1/d1/f1.go"
			compare(b, func() { output(b, with, "", text) }, func() { output(b, without, "", text) })
		})
	})
}

// BenchmarkFirstCheckpoint starts a recorder and fills an empty store, and git an empty repository.
func BenchmarkFirstCheckpoint(b *testing.B) {
	withLargeCheckouts(b, func(b *testing.B, u *testenv.User) {
		rt, repositories := u.Open(), u.Root+"/repositories"
		empty := func() {
			noError(b, statefile.RemoveAll(u.Profile+"/hermbox/checkpoints"), os.RemoveAll(repositories),
				os.RemoveAll(u.Profile+"/hermbox/recorders"), rt.Close())
			rt = u.Open()
			must(rt.Summary()) // loads the jail's plugin
		}
		first := func() {
			if verdict := must(rt.Session("").Check(runtime.Command{Text: "rm -rf d1"})); verdict.Decision != "allow" {
				b.Fatalf("there is no checkpoint: %+v", verdict)
			}
		}
		compareAfter(b, empty, first, bareBash(b, u,
			"export GIT_DIR="+repositories+"/$$; mkdir -p $GIT_DIR; git init -q --bare; git --work-tree . add -A"))
	})
}
