package changes

import (
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/unixsocket"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// replyTimeout is how long a recorder may be silent. One that is at work says so each second.
const replyTimeout = 30 * time.Second

// A Manager is one runtime's way to checkpoints. The zero value is ready, and is safe for concurrent use.
type Manager struct {
	mu sync.Mutex
	// idle is the connection of the last call, kept for the next.
	idle *link
}

// Close lets go of the recorder, which goes on for as long as a sandbox does.
func (m *Manager) Close() { m.keep(nil) }

func (m *Manager) keep(l *link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idle != nil {
		m.idle.conn.Close()
	}
	m.idle = l
}

func (m *Manager) takeIdle(socket string) (l *link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idle != nil && m.idle.socket == socket {
		l, m.idle = m.idle, nil
	}
	return l
}

// A link is a connection to a recorder.
type link struct {
	socket   string
	conn     net.Conn
	requests *gob.Encoder
	replies  *gob.Decoder
}

func (s setup) socket() string {
	sum := sha256.Sum256([]byte(s.Roots[0]))
	return filepath.Join(socketDir(s.Store), fmt.Sprintf("%x%s", sum[:10], socketSuffix))
}

func socketDir(store string) string { return filepath.Join(filepath.Dir(store), "recorders") }

// ask makes a request that begins no call.
func (m *Manager) ask(ctx context.Context, p *policy.Policy, req request) (reply, error) {
	l, answer, err := m.send(ctx, p, nil, req)
	if l != nil {
		m.keep(l)
	}
	return answer, err
}

// send makes a request on l, or on another connection if l is nil or its recorder has ended. It returns
// the connection if the recorder answered, even with an error.
func (m *Manager) send(ctx context.Context, p *policy.Policy, l *link, req request) (_ *link, _ reply, err error) {
	socket := req.Setup.socket()
	if l == nil {
		l = m.takeIdle(socket)
	}
	for range 3 {
		if l == nil {
			if l, err = connect(ctx, socket); err != nil {
				return nil, reply{}, fmt.Errorf("starting the recorder: %w", err)
			}
		}
		var answer reply
		if answer, err = l.exchange(ctx, p, req); err == nil {
			return l, answer, answer.err()
		}
		l.conn.Close()
		if l = nil; ctx.Err() != nil {
			return nil, reply{}, ctx.Err()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			os.Remove(socket) // the next call starts another, and this one ends if it ever wakes
			break
		}
	}
	return nil, reply{}, fmt.Errorf("the recorder did not answer: %w", err)
}

func (l *link) exchange(ctx context.Context, p *policy.Policy, req request) (reply, error) {
	defer context.AfterFunc(ctx, func() { l.conn.Close() })()
	if err := l.requests.Encode(req); err != nil {
		return reply{}, err
	}
	for seconds := 0; ; seconds++ {
		var answer reply
		_ = l.conn.SetReadDeadline(time.Now().Add(replyTimeout)) // if that fails, so does the read
		if err := l.replies.Decode(&answer); err != nil || !answer.Working {
			return answer, err
		}
		if done := answer.Progress; done.TotalFiles > 0 && seconds%2 == 1 {
			p.Info(fmt.Sprintf("taking a checkpoint: %d of %d files, %d of %d MB",
				done.Files, done.TotalFiles, done.Bytes>>20, done.TotalBytes>>20))
		}
	}
}

// connect starts the recorder unless one listens.
func connect(ctx context.Context, socket string) (*link, error) {
	if l, err := dial(socket); err == nil {
		return l, nil
	}
	unlock, err := statefile.Lock(ctx, filepath.Join(filepath.Dir(socket), "lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if l, err := dial(socket); err == nil {
		return l, nil
	}
	if err := launch(socket); err != nil {
		return nil, err
	}
	return dial(socket)
}

func dial(socket string) (*link, error) {
	conn, err := unixsocket.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	return &link{socket, conn, gob.NewEncoder(conn), gob.NewDecoder(conn)}, nil
}
