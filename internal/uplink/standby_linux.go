package uplink

import (
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// retryDelay keeps a gateway that cannot start, or a shortage of descriptors, from taking a processor.
const retryDelay = 50 * time.Millisecond

// A standby holds a gateway's socket while there is no gateway.
type standby struct {
	dir                          *os.Root // by descriptor, because a profile may be moved while a job runs
	conn                         *net.UnixConn
	listener, resolver, attempts int

	clients []client // oldest first
}

type client struct {
	fd          int
	heard, gone bool
}

// StandBy has the sandbox's gateway started whenever none runs and a client asks for one, or the sandbox
// looks up a name or opens a connection. Until then it holds the connections of clients, unread. It goes
// on for as long as this process does.
func StandBy(sandboxDir string, conn *net.UnixConn) (err error) {
	s, uplink := &standby{conn: conn}, Client{conn}
	if s.resolver, err = uplink.ask(askResolver); err != nil {
		return err
	}
	if s.attempts, err = uplink.ask(askAttempts); err != nil {
		return err
	}
	if err := os.MkdirAll(Dir(sandboxDir), 0o700); err != nil {
		return err
	}
	if s.dir, err = os.OpenRoot(Dir(sandboxDir)); err != nil {
		return err
	}
	if err := s.dir.WriteFile(waitingName, nil, 0o600); err != nil {
		return err
	}
	// Last, or a client could connect and then wait for a gateway that nobody starts.
	if s.listener, err = listenIn(sandboxDir); err != nil {
		return err
	}
	go s.run()
	return nil
}

func (s *standby) run() {
	for {
		for !s.poll() {
			continue
		}
		_ = s.dir.Remove(waitingName) // it is there unless the whole sandbox is gone
		s.accept()
		var fds []int
		for _, c := range s.clients {
			fds = append(fds, c.fd)
		}
		gateway, err := launch(s.listener, s.conn, fds)
		for _, fd := range fds {
			unix.Close(fd)
		}
		s.clients = nil
		if err == nil {
			_, _ = gateway.Wait() // however it ended, the next one is needed
		}
		_ = s.dir.WriteFile(waitingName, nil, 0o600) // failing that, clients ask for a gateway
		time.Sleep(retryDelay)
	}
}

// poll waits for something to happen, and reports whether a gateway is needed.
func (s *standby) poll() (needed bool) {
	fds := make([]unix.PollFd, 0, len(s.clients)+3)
	for _, c := range s.clients {
		watched := unix.PollFd{Fd: int32(c.fd), Events: unix.POLLIN}
		if c.gone {
			watched.Fd = -1
		} else if c.heard {
			watched.Events = unix.POLLRDHUP
		}
		fds = append(fds, watched)
	}
	for _, fd := range []int{s.listener, s.resolver, s.attempts} {
		fds = append(fds, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	if _, err := unix.Poll(fds, -1); err != nil {
		return false
	}
	own := fds[len(s.clients):]
	needed = own[1].Revents != 0 || own[2].Revents != 0

	for i := range s.clients {
		c := &s.clients[i]
		switch {
		case fds[i].Revents == 0:
		case c.heard:
			c.gone = true
		default:
			var first [1]byte
			_, _ = unix.Read(c.fd, first[:]) // a client that sent nothing has gone, as the next poll shows
			c.heard, needed = true, needed || first[0] == startNow
		}
	}
	// The newest command is kept even if it has gone: what it sent tells a gateway where the log is, and
	// whether hosts may be added. A client that has not spoken, or that asks for a gateway, may be no command.
	for i := len(s.clients) - 2; i >= 0 && !needed; i-- {
		if s.clients[i].gone && s.clients[i+1].heard {
			unix.Close(s.clients[i].fd)
			s.clients = slices.Delete(s.clients, i, i+1)
		}
	}
	if own[0].Revents != 0 {
		s.accept()
	}
	return needed
}

func (s *standby) accept() {
	for {
		fd, _, err := unix.Accept4(s.listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			if !errors.Is(err, unix.EAGAIN) {
				time.Sleep(retryDelay)
			}
			return
		}
		s.clients = append(s.clients, client{fd: fd})
	}
}
