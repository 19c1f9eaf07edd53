package acmebox

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/internal/process"
)

const maxOutput = 8 << 20

type box struct {
	dir, home, temp string
	// mark is in the environment of the box's processes, by which stop finds them.
	mark string

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.RWMutex // held for reading by each command
}

func newBox(dir string) (*box, error) {
	b := &box{
		dir:  dir,
		home: filepath.Join(dir, "home"),
		temp: filepath.Join(dir, "tmp"),
		mark: "ACMEBOX_BOX=" + rand.Text(),
	}
	for _, dir := range []string{b.home, b.temp} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b, nil
}

// run behaves as the plainest of vendors do. The output is both streams as one text,
// and a command goes on when its caller hangs up.
func (b *box) run(command string, timeout time.Duration) (exitCode int, output string, _ error) {
	b.running.RLock()
	defer b.running.RUnlock()
	ctx := b.ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	// A pipe would hold up the answer for as long as any background child lived.
	printed, err := os.CreateTemp(b.dir, "output-")
	if err != nil {
		return 0, "", err
	}
	defer os.Remove(printed.Name())
	defer printed.Close()

	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.home, printed, printed
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.home, "TMPDIR=" + b.temp, "LANG=C.UTF-8", b.mark}
	cmd.SysProcAttr = process.NewSession()
	cmd.Cancel = func() error {
		process.KillGroup(cmd.Process.Pid)
		return nil
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, "", err
	}
	text, err := io.ReadAll(io.NewSectionReader(printed, 0, maxOutput))
	return process.Status(cmd.ProcessState.Sys().(syscall.WaitStatus)), string(text), err
}

// stop ends the box's commands and, where there is a /proc, what they left running.
func (b *box) stop() {
	b.cancel()
	b.running.Lock()
	defer b.running.Unlock()
	const rounds = 50 // a process may fork while the others are killed
	for range rounds {
		if b.killMarked() == 0 {
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (b *box) killMarked() (found int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ") // the pattern is well formed
	for _, path := range paths {
		if environ, err := os.ReadFile(path); err != nil || !bytes.Contains(environ, []byte(b.mark)) {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		p, err := os.FindProcess(pid)
		if err != nil {
			continue
		}
		if err := p.Kill(); err == nil {
			found++
		}
	}
	return found
}
