package limits

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestCheck(t *testing.T) {
	t.Parallel()
	for l, want := range map[Limits]string{
		{}:                           "",
		{MemoryMB: 16, Processes: 8}: "",
		{MemoryMB: -1}:               "terminal.jail_memory is -1",
		{MemoryMB: 4}:                "terminal.jail_memory is 4",
		{MemoryMB: 1<<30 + 1}:        "terminal.jail_memory",
		{Processes: 1}:               "terminal.jail_processes is 1",
		{Processes: 5_000_000}:       "terminal.jail_processes",
	} {
		if err := l.Check(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", l, err)
		}
	}
}

func TestDefaultsFollowTheMachine(t *testing.T) {
	t.Parallel()
	for m, want := range map[machine]Limits{
		{memory: 16 << 30, tasks: 60000, processors: 8}:   {12288, 8192},
		{memory: 1 << 40, tasks: 1 << 22, processors: 96}: {786432, 24576},
		{memory: 512 << 20, tasks: 1000, processors: 2}:   {384, 750},
	} {
		if got := (Limits{}).resolvedOn(m); got != want {
			t.Errorf("%+v: got %+v, want %+v", m, got, want)
		}
		if got := (Limits{MemoryMB: 99}).resolvedOn(m); got != (Limits{99, want.Processes}) {
			t.Errorf("%+v, with its memory set: %+v", m, got)
		}
	}
	here, total := Limits{}.Resolved(), bytesIn(read("/proc/meminfo"), "MemTotal:")
	if here.Check() != nil || here.MemoryMB == 0 || here.Processes == 0 || here.bytes() > total*3/4 {
		t.Errorf("with %d bytes: %+v", total, here)
	}
}

func TestCgroupsIn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ membership, controller, want string }{
		{"0::/a/b:c\n", "", "/a/b:c /a /"},
		{"0::/\n", "", "/"},
		{"0::/../other\n", "", ""},
		{"4:memory:/a\n0::/b\n", "memory", "/memory/a /memory"},
		{"4:memory:/a\n", "", ""},
	} {
		var want []string
		for dir := range strings.FieldsSeq(c.want) {
			want = append(want, filepath.Join(cgroupRoot, dir))
		}
		if got := cgroupsIn(c.membership, c.controller); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", c.membership, got, want)
		}
	}
}

// Real cgroups are tested on a kernel of the tests' own, in tests/.
func TestDelegatedLiftsNoRestriction(t *testing.T) {
	t.Parallel()
	for files, usable := range map[[2]string]bool{
		{"scope/memory.max", "max"}:              true,
		{"scope/cpu.max", "max 100000"}:          true,
		{"scope/pids.max", "4915"}:               true,
		{"memory.max", "1073741824"}:             true,
		{"scope/memory.max", "1073741824"}:       false,
		{"scope/cpu.max", "50000 100000"}:        false,
		{"cgroup.subtree_control", "cpu memory"}: false,
	} {
		parent := t.TempDir()
		if err := os.Mkdir(parent+"/scope", 0o755); err != nil {
			t.Fatal(err)
		}
		for _, file := range [][2]string{{"cgroup.procs"}, {"cgroup.subtree_control", "memory pids"}, files} {
			if err := os.WriteFile(parent+"/"+file[0], []byte(file[1]), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		cgroups := []string{parent + "/scope", parent}
		if os.Geteuid() == 0 {
			if delegated(cgroups) != "" {
				t.Errorf("%q: root took a cgroup that was not marked as delegated", files)
			}
			if err := unix.Setxattr(parent, "user.delegate", []byte("1"), 0); err != nil {
				t.Skip("the temporary directory takes no attributes:", err)
			}
		}
		if got := delegated(cgroups); (got == parent) != usable {
			t.Errorf("%q: got %q", files, got)
		}
	}
}

func TestByCommand(t *testing.T) {
	t.Parallel()
	var got [][]int
	for _, command := range byCommand([]process{
		{pid: 10, parent: 1, session: 10},
		{pid: 11, parent: 1, session: 10},  // an orphan
		{pid: 12, parent: 11, session: 12}, // in a session of its own
		{pid: 20, parent: 1, session: 20},
		{pid: 30, parent: 30, session: 30}, // a cycle
	}) {
		var pids []int
		for _, p := range command {
			pids = append(pids, p.pid)
		}
		got = append(got, pids)
	}
	if want := [][]int{{10, 11, 12}, {20}, {30}}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPausesShortenNearALimit(t *testing.T) {
	t.Parallel()
	l := Limits{MemoryMB: 16384, Processes: 100_000}
	far, near, at := l.pauseAt(0, 0), l.pauseAt(l.bytes()-400*megabyte, 0), l.pauseAt(0, l.Processes)
	if far != longestPause || near >= far/10 || near <= at || at != shortestPause {
		t.Errorf("far %v, near %v, at the limit %v", far, near, at)
	}
}
