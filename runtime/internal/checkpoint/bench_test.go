//go:build linux

package checkpoint

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// BenchmarkCheckpoints sets each cost beside git's, on trees of 2 KB files with 20 in a folder.
func BenchmarkCheckpoints(b *testing.B) {
	for _, files := range []int{5_000, 50_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) { benchmarkTree(b, files) })
	}
}

func benchmarkTree(b *testing.B, files int) {
	p := newProject(b, Limits{}, "")
	file := func(i int) string { return fmt.Sprintf("%s/d%d/d%d/file%d.go", p.root, i/1000, i/20, i) }
	for i := range files {
		check(b, os.MkdirAll(filepath.Dir(file(i)), 0o755))
		check(b, os.WriteFile(file(i), []byte(strings.Repeat(fmt.Sprintf("line %10d\n", i), 128)), 0o644))
	}
	bench := func(name string, prepare, work func()) {
		b.Run(name, func(b *testing.B) {
			var used time.Duration
			for b.Loop() {
				if prepare != nil {
					b.StopTimer()
					prepare()
					b.StartTimer()
				}
				began := processorTime()
				work()
				used += processorTime() - began
			}
			b.ReportMetric(float64(used)/float64(b.N), "cpu-ns/op")
		})
	}
	record := func(scan Scan, changes bool) {
		scan.Cause.Kind = Command
		out, err := p.Record(p.ctx, scan)
		check(b, err)
		if (out.Change != nil) != changes {
			b.Fatal("the change is", describe(out.Change))
		}
	}
	gitStatus := func() { check(b, exec.Command("git", "-C", p.root, "status", "--porcelain").Run()) }
	newProcess := func() { p.restart(); record(Scan{}, false) }
	forget := func() { check(b, p.withLock(p.ctx, (*locked).forget)) }

	bench("git add", func() { p.sh("rm -rf .git; git init -q") }, func() { p.sh("git add -A") })
	p.sh("git init -q; git add -A; git commit -qm files")
	for _, objects := range []string{"loose", "packed"} {
		if objects == "packed" {
			p.sh("git gc -q")
		}
		forget()
		bench(objects+"/first checkpoint", forget, newProcess)
		p.sh("git status")
		p.settle()
		bench(objects+"/git status", nil, gitStatus)
		bench(objects+"/full scan by a new process", nil, newProcess)
	}
	dirty := Scan{OnlyDirty: true, Dirty: []string{file(0), file(files / 2), file(files - 1)}}
	bench("nothing dirty", nil, func() { record(Scan{OnlyDirty: true}, false) })
	bench("nothing dirty in a new process", nil, func() { p.restart(); record(Scan{OnlyDirty: true}, false) })
	bench("three dirty folders", nil, func() { record(dirty, false) })
	edits := 0
	edit := func() {
		edits++
		check(b, os.WriteFile(file(0), fmt.Append(nil, edits), 0o644))
		record(Scan{OnlyDirty: true, Dirty: dirty.Dirty[:1]}, true)
	}
	bench("one edit", nil, edit)
	bench("undo of one edit", edit, func() { p.undo() })
	bench("a refreshed git index", func() { p.sh("touch -d @$RANDOM " + file(1) + "; git status") }, func() {
		record(Scan{OnlyDirty: true, Dirty: []string{p.root + "/.git"}}, false)
	})
}

// processorTime includes that of the children that have ended.
func processorTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage)
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
