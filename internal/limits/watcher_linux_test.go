package limits

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A fakeJail is a set of sessions, with this process as their keeper. Real jails are tested in tests/.
type fakeJail struct {
	t        *testing.T
	mu       sync.Mutex
	sessions []int
}

func (j *fakeJail) processes() (pids []int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	pids = append(pids, j.sessions...)
	for i := 0; i < len(pids); i++ {
		lists, _ := filepath.Glob("/proc/" + strconv.Itoa(pids[i]) + "/task/*/children")
		for _, list := range lists {
			for child := range strings.FieldsSeq(read(list)) {
				pids = append(pids, int(firstNumber(child)))
			}
		}
	}
	return pids
}

// start runs a script, and returns when that has printed a line.
func (j *fakeJail) start(script string) {
	cmd := exec.Command("bash", "-c", script)
	cmd.SysProcAttr, cmd.Stderr = &syscall.SysProcAttr{Setsid: true}, os.Stderr
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		j.t.Fatal(err)
	}
	j.t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	j.mu.Lock()
	j.sessions = append(j.sessions, cmd.Process.Pid)
	j.mu.Unlock()
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		j.t.Fatalf("%s: %v", script, err)
	}
}

// watcher returns one that checks only when it is told to.
func (j *fakeJail) watcher(l Limits) *Watcher {
	w := &Watcher{jail: Jail{Keeper: os.Getpid(), Processes: j.processes}}
	w.limits.Store(&l)
	return w
}

func buildHog(t *testing.T) string {
	hog := filepath.Join(t.TempDir(), "hog")
	if output, err := exec.Command("go", "build", "-o", hog, "../testing/hog").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return hog
}

func TestEachPageIsCountedOnce(t *testing.T) {
	t.Parallel()
	hog := buildHog(t)
	perl := func(text string) string {
		return `exec perl -e 'vec($x, 48<<20, 8) = 1; ` + text + `; $| = 1; print "\n"; sleep 60'`
	}
	const vfork = unix.CLONE_VM | unix.CLONE_VFORK | int(unix.SIGCHLD)
	for script, want := range map[string]int64{
		hog + " private 48 1m":                   48,
		hog + " untraceable 48 1m":               48,
		hog + " headless 48 1m":                  48,
		hog + " shared 48 1m":                    48,
		hog + " memfd 48 1m":                     48,
		hog + " memfd-mapped 48 1m":              48,
		hog + " memfd-closed 48 1m":              48,
		hog + " reserved 400 1m":                 0,
		perl("fork or sleep 60, exit for 1..10"): 48,
		perl(fmt.Sprintf("syscall(%d, %d, 0, 0, 0, 0)", unix.SYS_CLONE, vfork)): 48,
	} {
		t.Run(filepath.Base(script), func(t *testing.T) {
			j := &fakeJail{t: t}
			j.start(script)
			w := j.watcher(Limits{})
			exact := w.measure(w.list()).total
			if got := exact / megabyte; got < want || got > want+16 {
				t.Errorf("measured %d MB, want %d", got, want)
			}
			for _, limit := range []int64{16, 100, 1 << 20} {
				if bound := w.memoryAtMost(w.list(), limit*megabyte); bound < exact-2*megabyte {
					t.Errorf("under a limit of %d MB, %d bytes are bounded by %d", limit, exact, bound)
				}
			}
		})
	}
}

func TestOnlyTheLargestIsKilled(t *testing.T) {
	t.Parallel()
	hog := buildHog(t)
	for _, c := range []struct {
		script string
		limits Limits
		want   string
	}{
		{hog + " private 80 1m; sleep 60", Limits{64, 1000}, `64 MB, so its largest process was killed ("hog", 8`},
		{hog + " threads 80 1m; sleep 60", Limits{1000, 64}, `64 processes and threads, so "hog" was killed`},
		{"for i in {1..80}; do sleep 60 & done; echo; wait", Limits{1000, 64}, `had the most was killed (81, mainly`},
	} {
		j := &fakeJail{t: t}
		j.start(hog + " private 8 1m")
		j.start(c.script)

		control := j.watcher(Limits{1000, 1000})
		if control.check(); len(control.End()) > 0 {
			t.Errorf("%s was stopped under generous limits", c.script)
		}
		w := j.watcher(c.limits)
		for range 3 { // the dying must not cost another victim
			w.check()
		}
		if notices := w.End(); len(notices) != 1 || !strings.Contains(notices[0], c.want) {
			t.Errorf("%s: %q", c.script, notices)
		}
		left := w.list()
		if countThreads(left) > 20 || w.measure(left).total > 32*megabyte || left[0].private < 8*megabyte {
			t.Errorf("%s left %+v", c.script, left)
		}
	}
}

func TestActivityTellsSleepFromWork(t *testing.T) {
	t.Parallel()
	j := &fakeJail{t: t}
	j.start("echo; exec sleep 60")
	a := activity{pids: j.processes()}
	for deadline := time.Now().Add(time.Minute); a.sample(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a sleeping process never seemed to sleep")
		}
	}
	a.pids = append(a.pids, os.Getpid())
	if first, second := a.sample(), a.sample(); !first || !second {
		t.Errorf("a new process showed: %v; its work showed: %v", first, second)
	}
}
