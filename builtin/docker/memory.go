package docker

import (
	"context"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/hermbox/hermbox/runtime/backend"
)

// A memoryWatch listens for the kernel's kills in one container, for as long as it has users.
type memoryWatch struct {
	users int
	stop  context.CancelFunc
}

// watchMemory tells the user when a process is killed for want of memory. To the shell
// that looks like any other SIGKILL.
func (e *engine) watchMemory(id string, host backend.Host) (release func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	watch := e.watches[id]
	if watch == nil {
		ctx, stop := context.WithCancel(context.Background())
		watch = &memoryWatch{stop: stop}
		e.watches[id] = watch
		go e.reportKills(ctx, id, host)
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

func (e *engine) reportKills(ctx context.Context, id string, host backend.Host) {
	kills, ended := e.Events(ctx, events.ListOptions{Filters: filters.NewArgs(filters.Arg("container", id), filters.Arg("event", "oom"))})
	var last time.Time
	for {
		select {
		case <-kills:
			if time.Since(last) > time.Second { // one shortage raises several events
				last = time.Now()
				host.Progress("the container ran out of memory, and a process in it was killed; terminal.container_memory sets the limit")
			}
		case <-ended:
			return
		}
	}
}
