package docker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/hermbox/hermbox/runtime/backend"
)

// killReportDelay is how long the engine may take to tell of a kill.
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
		if watch.users--; watch.users == 0 {
			watch.stop()
			delete(e.watches, id)
		}
	}
}

func (e *engine) noteKills(ctx context.Context, id string, watch *memoryWatch) {
	kills, ended := e.Events(ctx, events.ListOptions{Filters: filters.NewArgs(filters.Arg("container", id), filters.Arg("event", "oom"))})
	for {
		select {
		case <-kills:
			watch.lastKill.Store(new(time.Now()))
		case <-ended:
			return
		}
	}
}

// Witnessed tells every command that was running of a kill for want of memory.
func (d *docker) Witnessed(ctx context.Context, sandbox backend.Sandbox, began time.Time, status int) []string {
	e, err := d.engine(sandbox.Host)
	if err != nil {
		return nil
	}
	e.mu.Lock()
	watch := e.watches[sandbox.State]
	e.mu.Unlock()
	for ended := time.Now(); watch != nil && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if kill := watch.lastKill.Load(); kill != nil && kill.After(began) {
			return []string{"the container ran out of memory, and a process in it was killed; terminal.container_memory sets the limit"}
		}
		if status != 137 || time.Since(ended) > killReportDelay {
			break
		}
	}
	return nil
}
