package confine

import (
	"cmp"
	"errors"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	defaultLinger = time.Minute
	// tick is how often the supervisor and the keeper look for changes that nothing tells them of.
	tick = 250 * time.Millisecond
)

// A supervisor stands outside a jail. It takes the requests of clients, runs the monitors,
// and ends the jail.
type supervisor struct {
	jail    *jail
	stopped chan struct{} // receives when the jail is to end
	// seesSockets is true where a command can connect to any socket that it can see, as it might
	// to that of another profile's supervisor.
	seesSockets bool
	// noGateway says why the jail can have no gateway.
	noGateway error

	mu         sync.Mutex // held during calls to monitors
	monitors   []monitor
	configured string   // the key of the access that they have
	untold     []string // notices for a client that had gone

	idleMu    sync.Mutex
	clients   int
	idleSince time.Time
	linger    time.Duration
}

// supervise returns when every process of the jail is dead.
func supervise(socket string, network bool, pretend kernel) error {
	if err := process.CloseInherited(inherited + 1); err != nil {
		return err
	}
	file := os.NewFile(inherited, "listener")
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	file.Close()
	// By descriptor, because a profile may be moved while a job runs.
	dir, err := os.OpenRoot(filepath.Dir(socket))
	if err != nil {
		return refuseClient(listener, err)
	}
	k := runningKernel(pretend)
	j, err := openJail(k, network)
	if err != nil {
		return refuseClient(listener, err)
	}
	j.dir = filepath.Dir(socket)
	if recorded, _ := dir.ReadFile(kindFile); Kind(recorded) != j.kind {
		_ = dir.WriteFile(kindFile, []byte(j.kind), 0o600) // KindOf can probe instead
	}

	s := &supervisor{
		jail: j, stopped: make(chan struct{}, 1), seesSockets: k < withUnixSocket,
		idleSince: time.Now(), linger: defaultLinger,
	}
	for _, newMonitor := range monitors {
		s.monitors = append(s.monitors, newMonitor(j))
	}
	s.noGateway = j.standByForGateway(network)
	go s.accept(listener)
	go func() {
		awaitExit(j.keeper)
		s.stop()
	}()
	s.awaitEnd(func() bool {
		_, err := dir.Lstat(filepath.Base(socket))
		return errors.Is(err, os.ErrNotExist)
	})

	listener.Close()
	j.kill()
	s.mu.Lock() // for good
	killDescendants()
	for _, m := range s.monitors {
		m.close()
	}
	return nil
}

// refuseClient tells the client that started the supervisor why there is no jail.
func refuseClient(listener net.Listener, reason error) error {
	_ = listener.(*net.UnixListener).SetDeadline(time.Now().Add(keeperTimeout)) // it may have gone
	if conn, err := listener.Accept(); err == nil {
		link{conn.(*net.UnixConn)}.answer(message{}, reason)
	}
	return reason
}

// awaitExit leaves the child to be reaped later, so that its pid stays its own.
func awaitExit(pid int) {
	for errors.Is(unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
}

func (s *supervisor) stop() {
	select {
	case s.stopped <- struct{}{}:
	default:
	}
}

// awaitEnd returns when the jail has been stopped, can no longer be reached, or has lingered for
// long enough.
func (s *supervisor) awaitEnd(isUnreachable func() bool) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	for ticks := time.Tick(4 * tick); ; {
		select {
		case <-signals:
			return
		case <-s.stopped:
			return
		case <-ticks:
		}
		s.idleMu.Lock()
		if s.clients == 0 && (time.Since(s.idleSince) > s.linger || isReplaced()) && s.jail.isEmpty() {
			return // with the lock, so that no further client is told that the jail is ready
		}
		s.idleMu.Unlock()
		if isUnreachable() {
			return
		}
	}
}

func (s *supervisor) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(tick) // the system is short of descriptors or memory
			continue
		}
		go s.serve(link{conn.(*net.UnixConn)})
	}
}

func (s *supervisor) countClient(change int) {
	s.idleMu.Lock()
	defer s.idleMu.Unlock()
	s.clients += change
	s.idleSince = time.Now()
}

// serve answers one client, which runs one shell, brackets commands, or stops the jail.
func (s *supervisor) serve(client link) {
	s.countClient(+1)
	defer s.countClient(-1)
	defer client.Close()
	_ = client.send(message{verb: sayReady}) // if that fails, so does the next step
	request, err := client.receive(0)
	if err != nil {
		return
	}
	if request.verb != sayStop && s.seesSockets && !sharesPids(client) {
		request.closeFiles()
		client.answer(message{}, abi.Errorf(abi.Denied, "a jail takes no requests from inside another"))
		return
	}

	switch request.verb {
	case sayRun:
		s.setLinger(request)
		pid, err := s.run(request)
		request.closeFiles()
		client.answer(message{fields: fields{}.set("pid", pid)}, err)
	case sayBegin:
		s.bracket(client, request)
	case sayForward:
		s.serveForward(client)
	case sayGateway:
		client.answer(message{}, s.noGateway)
	case sayStop:
		s.stop()
		select {} // the connection closes when this process exits
	}
}

// bracket begins and ends a client's commands, one after another. Between them it does not keep the jail from ending.
func (s *supervisor) bracket(client link, request message) {
	for request.verb == sayBegin {
		s.setLinger(request)
		err := s.begin(request)
		client.answer(message{}, err)
		if err != nil {
			return
		}
		_, gone := client.receive(0)
		client.answer(message{fields: fields{"notice": s.end(gone == nil)}}, nil)

		s.countClient(-1)
		request, _ = client.receive(0) // it has no verb if the client has gone
		s.countClient(+1)
	}
}

func (s *supervisor) setLinger(request message) {
	s.idleMu.Lock()
	defer s.idleMu.Unlock()
	s.linger = cmp.Or(request.fields.access().Linger, defaultLinger)
}

// configure needs s.mu.
func (s *supervisor) configure(access backend.Access) error {
	key := accessKey(access)
	if key == s.configured {
		return nil
	}
	if err := checkEnforceable(access, s.jail); err != nil {
		return err
	}
	s.configured = ""
	s.jail.setAccess(access)
	for _, m := range s.monitors {
		if err := m.configure(access); err != nil {
			return err
		}
	}
	s.configured = key
	return nil
}

// run starts a shell, and returns its pid on the host.
func (s *supervisor) run(request message) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.configure(request.fields.access()); err != nil {
		return 0, err
	}
	started, err := s.jail.ask(message{verb: sayRun, fields: request.fields, files: request.files})
	if err != nil {
		return 0, err
	}
	pid := started.pid
	if s.jail.kind == LandlockOnly {
		pid = started.fields.number("pid")
	}
	for _, m := range s.monitors {
		if err := m.admit(pid); err != nil {
			kill(pid)
			return 0, err
		}
	}
	return pid, nil
}

func (s *supervisor) begin(request message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.configure(request.fields.access()); err != nil {
		return err
	}
	for i, m := range s.monitors {
		if err := m.begin(); err != nil {
			s.endAll(s.monitors[:i])
			return err
		}
	}
	if s.jail.kind != Full {
		return nil
	}
	// The command's shell may have been waiting since before the host's latest changes.
	_, err := s.jail.ask(message{verb: sayBegin})
	if err != nil {
		s.endAll(s.monitors)
	}
	return err
}

// end returns the notices so far, or keeps them if there is no client to tell.
func (s *supervisor) end(hasClient bool) (notices []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endAll(s.monitors)
	if hasClient {
		notices, s.untold = s.untold, nil
	}
	return notices
}

func (s *supervisor) endAll(monitors []monitor) {
	for _, m := range monitors {
		for _, notice := range m.end() {
			s.untold = append(s.untold, strings.ReplaceAll(notice, "\x00", ""))
		}
	}
}
