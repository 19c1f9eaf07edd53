package httpapi

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	loadClients = flag.Int("load.clients", 8, "how many clients TestLoadLeaksNothing runs at once")
	loadFor     = flag.Duration("load.for", 0, "how long it runs them on each backend, at the least")
)

// A census counts what this process, which is the server and its clients, holds.
type census struct{ goroutines, descriptors, processes, heapKiB int }

func (f *fixture) census() census {
	f.client.CloseIdleConnections()
	goruntime.GC()
	goruntime.GC() // the second empties the pools
	var memory goruntime.MemStats
	goruntime.ReadMemStats(&memory)
	c := census{goroutines: goruntime.NumGoroutine(), descriptors: len(must(os.ReadDir("/proc/self/fd"))), heapKiB: int(memory.HeapAlloc >> 10)}
	for _, process := range must(filepath.Glob("/proc/[0-9]*")) {
		if f.holds(process) {
			c.processes++
		}
	}
	return c
}

// holds reports whether a process is the server's. A child may be a zombie, and an orphan
// is known by its directory.
func (f *fixture) holds(process string) bool {
	status, _ := os.ReadFile(process + "/status")
	dir, _ := os.Readlink(process + "/cwd")
	return strings.Contains(string(status), fmt.Sprintf("PPid:\t%d\n", os.Getpid())) || strings.HasPrefix(dir, f.Root)
}

// visit makes one call of each kind, and checks that every answer is the client's own.
func (f *fixture) visit(backend, session string, n int) (calls int) {
	mine := fmt.Sprint(session, "-", n)
	call := func(text string) object {
		return object{"backend": backend, "session": session, "command": text, "stdin": mine}
	}
	if result := f.exec(call("export MINE=$(cat); echo $MINE")); result.Stdout != mine+"\n" {
		f.T.Errorf("%s got %+v", mine, result)
	}
	if stdout, stderr, result := f.stream(call("head -c 200000 /dev/zero; echo $MINE >&2")).rest(); len(stdout) != 200000 || stderr != mine+"\n" {
		f.T.Errorf("%s got %d bytes, %q and %+v", mine, len(stdout), stderr, result)
	}
	for _, text := range []string{"echo begun; sleep 600", "yes"} {
		s := f.stream(call(text))
		if e := s.next(); e.Result != nil {
			f.T.Errorf("%s got %+v", mine, e.Result)
		}
		s.Close()
	}
	file := fmt.Sprintf("/v1/files?backend=%s&session=%s&path=%[2]s", backend, session)
	f.call("PUT "+file, mine).want(f.T, 200, "")
	f.call("GET "+file, "").want(f.T, 200, mine)
	f.call("GET /v1/status", "").want(f.T, 200, "")
	f.call("POST /v1/exec", "{").want(f.T, 400, "")
	return 8
}

// load has every client visit at least so many times, and for at least so long.
func (f *fixture) load(backend string, visits int, span time.Duration) int64 {
	var clients sync.WaitGroup
	var calls atomic.Int64
	end := time.Now().Add(span)
	for client := range *loadClients {
		clients.Go(func() {
			for n := 0; (n < visits || time.Now().Before(end)) && !f.T.Failed(); n++ {
				calls.Add(int64(f.visit(backend, fmt.Sprint("client", client), n)))
			}
		})
	}
	clients.Wait()
	return calls.Load()
}

// rest returns the census once no command is left, and the sandbox's spare shells are gone.
func (f *fixture) rest(t *testing.T, backend string) (c census) {
	// This comes first, because stopping the sandbox would hide a command that was left.
	await(t, "the commands of clients that left are killed", func() bool {
		return !slices.ContainsFunc(must(filepath.Glob("/proc/[0-9]*")), func(process string) bool {
			argv, _ := os.ReadFile(process + "/cmdline")
			return f.holds(process) && (string(argv) == "yes\x00" || string(argv) == "sleep\x00600\x00")
		})
	})
	await(t, "the sandbox is stopped", func() bool {
		f.exec(object{"backend": backend, "command": ":"})
		for _, session := range must(f.server.runtime.Sessions()) {
			f.call("DELETE /v1/sessions?all=true&session="+session.ID, "").want(t, 200, "")
		}
		return must(f.server.runtime.Summary()).Sandboxes == 0
	})
	var steady int
	await(t, "the server is at rest", func() bool {
		before := c
		c = f.census()
		before.heapKiB = c.heapKiB
		if steady++; c != before {
			steady = 0
		}
		return steady == 10
	})
	return c
}

func TestLoadLeaksNothing(t *testing.T) {
	onBackends(t, func(t *testing.T, backend string) {
		f := start(t)
		f.load(backend, 1, 0) // what is made once is no leak
		before := f.rest(t, backend)

		held := f.stream(object{"backend": backend, "command": "echo begun; sleep 600"})
		held.next()
		if c := f.census(); c.goroutines <= before.goroutines || c.descriptors <= before.descriptors || c.processes <= before.processes {
			t.Fatalf("the census cannot see a running command: %+v, and %+v at rest", c, before)
		}
		held.Close()

		const rounds = 3
		for range rounds {
			calls := f.load(backend, 1, *loadFor/rounds)
			t.Logf("after %d calls by %d clients: %+v", calls, *loadClients, f.census())
		}
		after := f.rest(t, backend)
		t.Logf("at rest: %+v before, %+v after", before, after)
		// A leak in any kind of call would leave one for each visit.
		const slack = 4
		heapSlackKiB := 2048
		if backend == "jail" {
			heapSlackKiB += 8 * 8 << 10 // how many of the plugin's instances are kept depends on how the calls overlapped
		}
		if after.goroutines > before.goroutines+slack || after.descriptors > before.descriptors+slack ||
			after.processes > before.processes+slack || after.heapKiB > before.heapKiB*11/10+heapSlackKiB {
			t.Error("the load left something behind")
		}
	})
}
