package logfile

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func newLog(t testing.TB) *Log { return New(filepath.Join(t.TempDir(), "log")) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func last(t *testing.T, l *Log, n, wantUnreadable int) []Entry {
	t.Helper()
	entries, unreadable, err := l.Last(n)
	if err != nil || unreadable != wantUnreadable {
		t.Fatalf("Last(%d): %d unreadable, %v; want %d", n, unreadable, err, wantUnreadable)
	}
	return entries
}

func TestFormat(t *testing.T) {
	l := newLog(t)
	if got := last(t, l, 10, 0); len(got) != 0 {
		t.Errorf("a missing log holds %v", got)
	}
	entry := Entry{
		Time: time.Date(2026, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600)), Kind: Command,
		Backend: "local", Command: "a && b\nc", Status: "ok", ExitCode: new(0), DurationMS: 7,
	}
	must(t, l.Append(entry))

	data, err := os.ReadFile(l.path(0))
	must(t, err)
	want := `{"v":1,"time":"2026-01-02T03:04:05Z","kind":"command","backend":"local",` +
		`"command":"a && b\nc","status":"ok","exit_code":0,"duration_ms":7}` + "\n"
	entry.Version = Version
	if diff := cmp.Diff(want, string(data)) + cmp.Diff([]Entry{entry}, last(t, l, 10, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestLongTextIsCut(t *testing.T) {
	l := newLog(t)
	whole := strings.Repeat("a", MaxCommandBytes)
	must(t, l.Append(Entry{Kind: Command, Command: whole}))
	must(t, l.Append(Entry{Kind: Command, Command: whole[1:] + "éé", Session: whole}))
	got := last(t, l, 2, 0)
	if got[0].Command != whole || got[1].Command != whole[1:]+"[... 4 bytes cut]" || got[1].Cut != 4 {
		t.Errorf("commands end in %q and %q", got[0].Command[MaxCommandBytes-12:], got[1].Command[MaxCommandBytes-12:])
	}
	if got[1].Session != whole[:maxFieldBytes]+"[... 64512 bytes cut]" {
		t.Errorf("the session has %d bytes", len(got[1].Session))
	}
}

func TestRotation(t *testing.T) {
	l := newLog(t)
	l.fileBytes = 1000
	for i := range 200 {
		must(t, l.Append(Entry{Kind: Command, Command: strconv.Itoa(i)}))
	}
	for _, n := range []int{0, 1, 30} {
		got := last(t, l, n, 0)
		if len(got) != n {
			t.Errorf("Last(%d) gave %d", n, len(got))
		}
		for i, entry := range got {
			if entry.Command != strconv.Itoa(200-n+i) {
				t.Errorf("Last(%d)[%d] is %s", n, i, entry.Command)
			}
		}
	}

	files, _ := filepath.Glob(filepath.Join(l.dir, "*"))
	if len(files) != maxFiles+1 {
		t.Errorf("got %q, want %d files and the lock", files, maxFiles)
	}
	for _, file := range append(files, l.dir) {
		info, err := os.Stat(file)
		must(t, err)
		if !info.IsDir() && info.Size() > l.fileBytes || runtime.GOOS != "windows" && info.Mode()&0o077 != 0 {
			t.Errorf("%s has %d bytes and mode %v", file, info.Size(), info.Mode())
		}
	}
}

func TestUnreadableLinesAreCounted(t *testing.T) {
	l := newLog(t)
	must(t, l.Append(Entry{Kind: Grant}))
	data, err := os.ReadFile(l.path(0))
	must(t, err)
	must(t, os.WriteFile(l.path(0), append(data, "\x00\x00\n{}\n{\"v\":2,\"kind\":\"grant\"}\n{\"v\":1,\"ki"...), 0o600))
	if got := last(t, l, -1, 4); len(got) != 1 {
		t.Errorf("with a torn last line got %v", got)
	}
	must(t, l.Append(Entry{Kind: Delivery}))
	if got := last(t, l, -1, 4); len(got) != 2 || got[1].Kind != Delivery {
		t.Errorf("after another append got %v", got)
	}
}

func TestParallelProcessesLoseNothing(t *testing.T) {
	const dirVariable, writers, each = "HERMBOX_TEST_JOURNAL", 4, 200
	if dir := os.Getenv(dirVariable); dir != "" {
		l := New(dir)
		l.fileBytes = 24 << 10 // three rotations, and nothing dropped
		for i := range each {
			must(t, l.Append(Entry{Kind: Command, Session: fmt.Sprintf("%08d", os.Getpid()), Bytes: int64(i)}))
		}
		return
	}
	l := newLog(t)
	var processes []*exec.Cmd
	for range writers {
		process := exec.Command(os.Args[0], "-test.run=^TestParallelProcessesLoseNothing$")
		process.Env = append(os.Environ(), dirVariable+"="+l.dir)
		must(t, process.Start())
		processes = append(processes, process)
	}
	for _, process := range processes {
		last(t, l, -1, 0)
		must(t, process.Wait())
	}
	entries, next := last(t, l, -1, 0), map[string]int64{}
	for _, entry := range entries {
		if entry.Bytes != next[entry.Session] {
			t.Fatalf("writer %s: got entry %d, want %d", entry.Session, entry.Bytes, next[entry.Session])
		}
		next[entry.Session]++
	}
	if _, err := os.Stat(l.path(2)); err != nil || len(entries) != writers*each {
		t.Errorf("got %d entries, want %d; rotation: %v", len(entries), writers*each, err)
	}
}

func TestAHeldLockFailsInsteadOfHanging(t *testing.T) {
	l := newLog(t)
	must(t, l.Append(Entry{Kind: Command}))
	lock, err := l.lock()
	must(t, err)
	impatient := *l
	impatient.lockTimeout = 10 * time.Millisecond
	if err := impatient.Append(Entry{Kind: Command}); err == nil || !strings.Contains(err.Error(), "journal.lock") {
		t.Errorf("while locked: %v", err)
	}
	must(t, lock.Close())
	must(t, l.Append(Entry{Kind: Command}))
}

func TestErrors(t *testing.T) {
	l := newLog(t)
	if err := l.Append(Entry{}); err == nil {
		t.Error("an entry with no kind was accepted")
	}
	must(t, os.MkdirAll(l.path(0), 0o700))
	if err := l.Append(Entry{Kind: Command}); err == nil || !strings.Contains(err.Error(), l.dir) {
		t.Errorf("Append: %v", err)
	}
	if _, _, err := l.Last(1); err == nil || !strings.Contains(err.Error(), l.dir) {
		t.Errorf("Last: %v", err)
	}
}

func BenchmarkAppend(b *testing.B) {
	l := newLog(b)
	entry := Entry{Kind: Command, Backend: "local", Session: "default", Command: "go test ./...", Status: "ok", ExitCode: new(0)}
	for b.Loop() {
		must(b, l.Append(entry))
	}
}
