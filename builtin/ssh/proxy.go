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
	"github.com/hermbox/hermbox/internal/tail"
)

// A proxyConn is a connection through a ProxyCommand's input and output.
type proxyConn struct {
	net.Conn
	stop   func()
	stderr *tail.Buffer
}

func startProxy(command string, env []string) (*proxyConn, error) {
	cmd := exec.Command("/bin/sh", "-c", "exec "+command)
	cmd.Env = append([]string{}, env...) // nil would mean hermbox's own
	near, far := net.Pipe()
	p := &proxyConn{Conn: near, stderr: tail.New(maxMessage)}
	cmd.Dir, cmd.SysProcAttr, cmd.Stderr, cmd.WaitDelay = "/", process.NewSession(), p.stderr, time.Second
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

// maxMessage is how much of the end of a program's output is kept.
const maxMessage = 64 << 10
