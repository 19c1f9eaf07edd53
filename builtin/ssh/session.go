package ssh

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hermbox/hermbox/abi"
)

// A session runs one process. It is not an [ssh.Session], whose Wait also waits for
// the process's children.
type session struct {
	conn     *connection
	channel  ssh.Channel
	requests <-chan *ssh.Request
	release  func()
}

// commandLine returns text that runs argv in any common login shell. POSIX shells, fish
// and csh agree on single quotes but for these three characters, and on a backslash outside them.
func commandLine(argv []string) (string, error) {
	quote := strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`, `!`, `'\!'`)
	line := "exec"
	for _, word := range argv {
		line += " '" + quote.Replace(word) + "'"
	}
	if strings.ContainsAny(line, "\n\x00") {
		return "", abi.Errorf(abi.Invalid, "not every login shell can pass on a newline or a zero byte").
			WithHint("send it on stdin")
	}
	return line, nil
}

func (s *session) close() {
	s.release()
	go s.channel.Close() // on a dead network even this may block
}

// run runs the process, and ends the session.
func (s *session) run(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	defer s.close()
	line, err := commandLine(argv)
	if err != nil {
		return 0, err
	}
	var output progress
	var refused atomic.Bool
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		payload := ssh.Marshal(struct{ Command string }{line})
		if accepted, err := s.channel.SendRequest("exec", true, payload); !accepted {
			refused.Store(err == nil)
			s.channel.Close()
			return
		}
		go func() {
			_, _ = io.Copy(s.channel, stdin) // a process need not read its input
			_ = s.channel.CloseWrite()
		}()
		var copying sync.WaitGroup
		copying.Go(func() { output.copy(stdout, s.channel) })
		copying.Go(func() { output.copy(stderr, s.channel.Stderr()) })
		copying.Wait()
	}()

	status, exited := s.awaitExit(ctx)
	go ssh.DiscardRequests(s.requests)
	output.await(ctx, drained)
	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case exited:
		return status, nil
	case refused.Load():
		return 0, abi.Errorf(abi.Denied, "%s refused to run a command", s.conn.route).
			WithHint("use an account with an ordinary login shell")
	}
	reason := "was cut"
	if s.conn.silent.Load() {
		reason = "stopped answering keepalives"
	}
	return 0, abi.Errorf(abi.Unreachable, "the connection to %s %s", s.conn.route, reason).
		WithHint("the command may have run in part; check before running it again")
}

func (s *session) awaitExit(ctx context.Context) (status int, exited bool) {
	for {
		select {
		case <-ctx.Done():
			return 0, false
		case request, open := <-s.requests:
			if !open {
				return 0, false
			}
			var exit struct{ Status uint32 }
			var signal struct {
				Signal string
				Rest   []byte `ssh:"rest"`
			}
			switch request.Type {
			case "exit-status":
				if err := ssh.Unmarshal(request.Payload, &exit); err == nil {
					return int(min(exit.Status, 255)), true
				}
			case "exit-signal":
				if err := ssh.Unmarshal(request.Payload, &signal); err == nil {
					return signalStatus(signal.Signal), true
				}
			}
			_ = request.Reply(false, nil) // the server's keepalive
		}
	}
}

// signalStatus uses Linux's numbers, since the protocol sends only a name.
func signalStatus(name string) int {
	names := strings.Fields("HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM")
	if i := slices.Index(names, name); i >= 0 {
		return 128 + i + 1
	}
	return 255
}

// progress tells output that is still arriving from streams that a child merely holds open.
type progress struct{ begun, finished atomic.Int64 }

func (p *progress) copy(to io.Writer, from io.Reader) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			p.begun.Add(1)
			_, _ = to.Write(buffer[:n]) // with nobody to read it, output is dropped
			p.finished.Add(1)
		}
		if err != nil {
			return
		}
	}
}

// await returns when the streams have ended, or have been quiet for a while. The server
// reports an exit ahead of the last output.
func (p *progress) await(ctx context.Context, drained <-chan struct{}) {
	for {
		finished := p.finished.Load()
		select {
		case <-drained:
			return
		case <-ctx.Done():
			return
		case <-time.After(2 * time.Second):
			if p.begun.Load() == finished {
				return
			}
		}
	}
}
