package confine

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A keeper starts a jail's commands, and adopts whatever they leave behind. In a full jail it is
// pid 1. It takes requests from its supervisor alone.
type keeper struct {
	kind    Kind
	kernel  kernel
	network bool
	// guardsAttributes is set where the keeper changes files' modes and times for the commands.
	guardsAttributes bool
	// shielded are the supervisor's threads, where only seccomp can keep signals from them.
	shielded []uint32
	sockets  *hostSockets // nil where Landlock closes them
	watcher  watcher
	uplink   *uplink.Uplink
	noUplink error // why there is none

	occupancy occupancy
	started   chan struct{} // receives when there is a new child to wait for

	mu       sync.Mutex
	views    map[string]*view    // by fingerprint
	readOnly map[string][]string // what the monitors add, by the key of an access
	exits    map[int]int         // the socket that awaits each shell's status, by pid
	empty    bool                // no process runs
}

// keep returns when the supervisor has gone, and the jail is empty.
func keep() error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	if err := process.CloseInherited(inherited + 1); err != nil {
		return err
	}
	control, err := linkFrom(inherited)
	if err != nil {
		return err
	}
	// Caught signals, unlike ignored ones, are back to normal in children.
	signal.Notify(make(chan os.Signal, 1))
	signal.Reset(unix.SIGCHLD) // it would only wake more threads

	k := &keeper{views: map[string]*view{}, readOnly: map[string][]string{}, exits: map[int]int{}, empty: true}
	if k.occupancy, err = newOccupancy(); err != nil {
		return err
	}
	k.started = make(chan struct{}, 1)
	go k.awaitChildren()
	for {
		request, err := control.receive(0)
		// A shell is not reaped until its pid has been reported.
		k.mu.Lock()
		if err != nil {
			if k.kind == LandlockOnly { // else the kernel does it
				killDescendants()
			}
			return nil //nolint:nilerr // it is how the supervisor's end shows
		}
		reply, err := k.serve(request)
		request.closeFiles()
		control.answer(reply, err)
		reply.closeFiles()
		k.mu.Unlock()
	}
}

func (k *keeper) serve(request message) (message, error) {
	switch request.verb {
	case saySetUp:
		if err := k.setUp(request); err != nil {
			return message{}, err
		}
		shared, err := duplicate(int(k.occupancy))
		return message{files: []int{shared}}, err
	case sayRun:
		return k.run(request)
	case sayBegin:
		return message{}, k.refresh()
	case saySocket:
		return newSocket(request)
	case sayBackground:
		return message{fields: fields{}.set("found", k.hasOrphans()).set("empty", k.empty)}, nil
	case saySizeShm:
		return sizeShm(request)
	case saySegments:
		return k.segments(request)
	case sayUplink:
		return message{}, k.serveUplink(request)
	case sayReadOnly:
		k.readOnly[accessKey(request.fields.access())] = request.fields["path"]
		return message{}, k.refresh()
	}
	return message{}, fmt.Errorf("the keeper knows no request %q", request.verb)
}

func (k *keeper) setUp(request message) error {
	f := request.fields
	k.kind, k.kernel, k.network = Kind(f.text("kind")), kernel(f.number("landlock")), f.flag("network")
	for _, id := range f["shielded"] {
		n, err := strconv.ParseUint(id, 10, 32)
		if err != nil {
			return err
		}
		k.shielded = append(k.shielded, uint32(n))
	}
	if k.kind != Full {
		k.guardsAttributes = canGuardAttributes()
		return nil
	}
	if k.kernel < withUnixSocket {
		if len(request.files) != 1 {
			return errors.New("the host's sockets cannot be listed")
		}
		table, err := duplicate(request.files[0])
		if err != nil {
			return err
		}
		k.sockets = &hostSockets{table: os.NewFile(uintptr(table), "sockets"), hasOwn: k.network}
	}
	k.openUplink()
	if err := setUpNamespaces(k.network); err != nil {
		return err
	}
	k.watcher.changed = make(chan struct{}, 1)
	go k.follow()
	return nil
}

// rescanInterval is how often all of /etc is searched for new credentials.
const rescanInterval = 10 * time.Second

// follow keeps the views up with the host.
func (k *keeper) follow() {
	for ticks, rescans := time.Tick(tick), time.Tick(rescanInterval); ; {
		select {
		case <-rescans:
			k.mu.Lock()
			for _, v := range k.views {
				v.rescan()
			}
			k.mu.Unlock()
		case <-ticks:
		case <-k.watcher.changed:
		}
		k.mu.Lock()
		if !k.empty && errors.Is(k.refresh(), errNotHidden) {
			os.Exit(1) // and with it every process that could look
		}
		k.mu.Unlock()
	}
}

// refresh applies the host's changes to every view.
func (k *keeper) refresh() error {
	if k.kind != Full {
		return nil
	}
	sockets, err := k.sockets.list()
	errs := []error{err}
	for _, v := range k.views {
		errs = append(errs, k.watcher.watch(resolveDenied(v.access)))
		errs = append(errs, v.refresh(k.readOnly[v.key], sockets))
	}
	return errors.Join(errs...)
}

// viewOf returns the view for an access, up to date. Others are kept only while they may be in use.
func (k *keeper) viewOf(access backend.Access) (*view, error) {
	wanted := fingerprint(access, k.kind)
	for id, v := range k.views {
		if k.empty && id != wanted {
			v.close()
			delete(k.views, id)
		}
	}
	if k.views[wanted] == nil {
		k.closeUnusedViews()
		v, err := k.newView(access)
		if err != nil {
			return nil, fmt.Errorf("confining commands: %w", err)
		}
		k.views[wanted] = v
		k.sockets.forget()
	}
	return k.views[wanted], k.refresh()
}

func (k *keeper) run(request message) (message, error) {
	if len(request.files) == 0 || len(request.fields["arg"]) == 0 {
		return message{}, errors.New("malformed request")
	}
	v, err := k.viewOf(request.fields.access())
	if err != nil {
		return message{}, err
	}
	if err := k.occupancy.set(); err != nil {
		return message{}, err
	}
	exit, err := duplicate(request.files[0])
	if err != nil {
		return message{}, err
	}
	pid, err := v.start(request.fields, exit, request.files[1:])
	if err != nil {
		unix.Close(exit)
		return message{}, err
	}
	k.exits[pid], k.empty = exit, false
	select {
	case k.started <- struct{}{}:
	default:
	}
	if k.kind == Full {
		return message{pid: pid}, nil
	}
	return message{fields: fields{}.set("pid", pid)}, nil
}

// hasOrphans is exact, because k.mu keeps those that end from being reaped meanwhile.
func (k *keeper) hasOrphans() bool {
	if k.empty {
		return false
	}
	var candidates []int
	if k.kind == Full {
		// The kernel gives a namespace's orphans to its first thread, and this is on every command's path.
		candidates = childrenOfThread(stageProc + "/1/task/1")
	} else {
		candidates = children(os.Getpid())
	}
	return slices.ContainsFunc(candidates, func(pid int) bool {
		_, isShell := k.exits[pid]
		return !isShell
	})
}

// awaitChildren waits in the kernel, which is quicker than hearing of a signal.
func (k *keeper) awaitChildren() {
	for range k.started {
		for !errors.Is(unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOWAIT|unix.WALL, nil), unix.ECHILD) {
			k.reap()
		}
	}
}

// reap collects the children that have ended, and reports those that were shells.
func (k *keeper) reap() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 {
			if k.empty = errors.Is(err, unix.ECHILD); k.empty {
				k.occupancy.clear()
			}
			return
		}
		if exit, ok := k.exits[pid]; ok {
			delete(k.exits, pid)
			text, _ := message{verb: sayExited, fields: fields{}.set("status", process.Status(status))}.encode()
			_ = unix.Send(exit, text, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) // the client may have gone
			unix.Close(exit)
		}
	}
}

func duplicate(fd int) (int, error) {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return copied, os.NewSyscallError("fcntl", err)
}
