package docker

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/backend"
)

// killReportDelay is how long the engine may take to announce a kill.
const killReportDelay = 300 * time.Millisecond

// A memoryWatch listens for the kernel's kills in one container, for as long as it has users.
// To the shell they look like any other SIGKILL.
type memoryWatch struct {
	users    int
	stop     context.CancelFunc
	lastKill atomic.Pointer[time.Time]
}

func (e *engine) watchMemory(id string) (release func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	watch := e.watches[id]
	if watch == nil {
		ctx, stop := context.WithCancel(context.Background())
		watch = &memoryWatch{stop: stop}
		e.watches[id] = watch
		go e.noteKills(ctx, id, watch)
	}
	watch.users++
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		watch.users--
		if watch.users == 0 {
			watch.stop()
			delete(e.watches, id)
		}
	}
}

func (e *engine) noteKills(ctx context.Context, id string, watch *memoryWatch) {
	kills, ended := e.Events(ctx, events.ListOptions{
		Filters: filters.NewArgs(filters.Arg("container", id), filters.Arg("event", "oom")),
	})
	for {
		select {
		case <-kills:
			watch.lastKill.Store(new(time.Now()))
		case <-ended:
			return
		}
	}
}

// Witnessed reports that the container was resumed, or that it ran out of memory.
func (d *docker) Witnessed(
	ctx context.Context, sandbox backend.Sandbox, began time.Time, status int,
) (notices []string) {
	e, err := d.engine(sandbox)
	if err != nil {
		return nil
	}
	if _, was := e.resumed.LoadAndDelete(sandbox.State); was {
		notices = append(notices, "the container was paused, and has been resumed")
	}
	killed := e.awaitKill(ctx, sandbox.State, began, status)
	if !killed && status == 137 {
		killed = e.updateKillCount(ctx, sandbox)
	}
	if killed {
		notices = append(notices, "the container ran out of memory, and a process in it was killed; "+
			"terminal.container_memory sets the limit")
	}
	return notices
}

// awaitKill reports whether the engine announced a kill while the command ran. After a SIGKILL it
// waits a moment for the announcement.
func (e *engine) awaitKill(ctx context.Context, id string, began time.Time, status int) bool {
	e.mu.Lock()
	watch := e.watches[id]
	e.mu.Unlock()
	for ended := time.Now(); watch != nil && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if kill := watch.lastKill.Load(); kill != nil && kill.After(began) {
			return true
		}
		if status != 137 || time.Since(ended) > killReportDelay {
			break
		}
	}
	return false
}

// updateKillCount is for Podman, which announces no kills. It stores the kernel's count of them,
// and reports whether that has changed.
func (e *engine) updateKillCount(ctx context.Context, sandbox backend.Sandbox) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if !e.isPodman(ctx) {
		return false
	}
	found, err := e.find(ctx, sandbox.ID, sandbox.State)
	if err != nil || found == nil || found.HostConfig.Memory == 0 {
		return false // the count would be of more than the container
	}
	const script = `grep -hs '^oom_kill ' /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control`
	said := tail.New(maxMessage)
	process := container.ExecOptions{Cmd: []string{"bash", "-p", "-c", script}}
	_, _ = e.run(ctx, found.ID, process, strings.NewReader(""), said, io.Discard) // a failure leaves no count
	var count int
	if _, err := fmt.Sscanf(said.LastLine(), "oom_kill %d", &count); err != nil || count == 0 {
		return false
	}
	file, now := filepath.Join(sandbox.Dir, "memory-kills"), fmt.Sprint(found.State.StartedAt, " ", count)
	before, _ := os.ReadFile(file)             // there is none before the first kill
	_ = os.WriteFile(file, []byte(now), 0o600) // at worst the notice is repeated
	return string(before) != now
}
