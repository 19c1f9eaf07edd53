package ssh

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/process"
)

// A proxyConn is a connection through a ProxyCommand's input and output.
type proxyConn struct {
	net.Conn
	stop   func()
	stderr tail
}

func startProxy(command string, env []string) (*proxyConn, error) {
	cmd := exec.Command("/bin/sh", "-c", "exec "+command)
	cmd.Env = append([]string{}, env...) // nil would mean hermbox's own
	near, far := net.Pipe()
	p := &proxyConn{Conn: near}
	cmd.Dir, cmd.SysProcAttr, cmd.Stderr, cmd.WaitDelay = "/", process.NewSession(), &p.stderr, time.Second
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go io.Copy(stdin, far) //nolint:errcheck // the end of its output tells of a proxy that has gone
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, stdout)
	}()
	p.stop = sync.OnceFunc(func() {
		near.Close()
		process.KillGroup(cmd.Process.Pid)
		_ = cmd.Wait() // it was killed
	})
	return p, nil
}

func (p *proxyConn) Close() error {
	p.stop()
	return nil
}

// stopAndReport ends the proxy, and returns what it printed as the end of a message.
func (p *proxyConn) stopAndReport() string {
	p.stop()
	if said := strings.TrimSpace(p.stderr.String()); said != "" {
		return fmt.Sprintf("; ProxyCommand printed %q", said[max(0, len(said)-300):])
	}
	return ""
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-64<<10):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
