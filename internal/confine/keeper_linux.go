package confine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/process"
)

// keeperName is the whole command line of a keeper.
const keeperName = "hermbox-jail"

func init() {
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		fmt.Fprintln(os.Stderr, keeperName+":", keep())
		os.Exit(1)
	}
}

// A keeper starts a jail's commands, and adopts whatever they leave behind. It
// holds no secret and no right that they lack.
type keeper struct {
	mu      sync.Mutex
	changed sync.Cond // a client left, or a child was started
	clients int
	starts  int
	waiting map[int]chan<- int // exit statuses, by pid
}

// keep returns only on failure.
func keep() error {
	// Commands could otherwise trace the keeper, and forge its answers.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	// Caught signals, unlike ignored ones, are back to normal in children.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)

	inherited := os.NewFile(3, "listener")
	listener, err := net.FileListener(inherited)
	if err != nil {
		return err
	}
	inherited.Close()
	// What hermbox inherited from its own parent must not reach a command.
	if err := unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}

	k := &keeper{waiting: map[int]chan<- int{}}
	k.changed.L = &k.mu
	startReaping := sync.OnceFunc(func() { go k.reap() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		k.countClient(+1)
		startReaping()
		go k.serve(conn.(*net.UnixConn))
	}
}

func (k *keeper) countClient(change int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.clients += change
	k.changed.Signal()
}

// reap collects children, and ends the keeper when it has neither them nor clients.
func (k *keeper) reap() {
	for {
		k.mu.Lock()
		starts := k.starts
		k.mu.Unlock()

		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)

		k.mu.Lock()
		if waiter, ok := k.waiting[pid]; ok {
			delete(k.waiting, pid)
			waiter <- process.Status(status)
		}
		for errors.Is(err, syscall.ECHILD) && k.starts == starts {
			if k.clients == 0 {
				syscall.Exit(0)
			}
			k.changed.Wait()
		}
		k.mu.Unlock()
	}
}

// serve answers one client, which makes at most one request. A client that has gone
// needs no answer, so errors in sending are dropped.
func (k *keeper) serve(conn *net.UnixConn) {
	defer k.countClient(-1)
	defer conn.Close()
	_ = send(conn, nil, sayReady, strconv.Itoa(os.Getpid()))
	words, files, err := receive(conn, maxRequest)
	if err != nil {
		return
	}
	if words[0] == sayStop {
		k.stop()
	}
	pid, exited, err := k.start(words, files)
	for _, fd := range files {
		unix.Close(fd)
	}
	if err != nil {
		_ = send(conn, nil, sayFailed, err.Error())
		return
	}
	_ = send(conn, nil, sayStarted, strconv.Itoa(pid))
	_ = send(conn, nil, sayExited, strconv.Itoa(<-exited))
}

func (k *keeper) start(words []string, files []int) (pid int, _ <-chan int, err error) {
	count := 0
	if len(words) > 2 && words[0] == sayRun {
		count, _ = strconv.Atoi(words[1])
	}
	if count < 1 || count > len(words)-2 {
		return 0, nil, errors.New("malformed request")
	}
	argv := words[2 : 2+count]
	attr := &syscall.ProcAttr{Env: words[2+count:], Sys: &syscall.SysProcAttr{Setsid: true}}
	for _, fd := range files {
		attr.Files = append(attr.Files, uintptr(fd))
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if pid, err = syscall.ForkExec(argv[0], argv, attr); err != nil {
		return 0, nil, fmt.Errorf("starting %s: %w", argv[0], err)
	}
	exited := make(chan int, 1)
	k.waiting[pid] = exited
	k.starts++
	k.changed.Signal()
	return pid, exited, nil
}

// stop kills every process in the jail, and exits. The children of each victim
// become the keeper's, and die in the next round.
func (k *keeper) stop() {
	k.mu.Lock() // for good: nothing more may start
	for {
		for {
			pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			if errors.Is(err, syscall.ECHILD) {
				syscall.Exit(0)
			}
			if pid <= 0 {
				break
			}
		}
		lists, _ := filepath.Glob("/proc/self/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list) // a thread may have ended
			for child := range strings.FieldsSeq(string(children)) {
				if pid, err := strconv.Atoi(child); err == nil {
					_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended too
				}
			}
		}
		time.Sleep(time.Millisecond)
	}
}
