package fakevendors

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/internal/process"
)

// A machine is a sandbox's files and processes.
type machine struct {
	dir, home string
	// mark is in the environment of its processes, by which stop finds them.
	mark string
}

func (s *Server) newMachine(name string) (*machine, error) {
	// A sandbox that is made again has its home at the same path, as a vendor's does.
	m := &machine{dir: filepath.Join(s.root, fmt.Sprintf("%x", name)), mark: "FAKE_MACHINE=" + rand.Text()}
	m.home = filepath.Join(m.dir, "home")
	s.machines[name] = m
	return m, errors.Join(os.MkdirAll(m.home, 0o700), os.Mkdir(filepath.Join(m.dir, "tmp"), 0o700))
}

// command returns a process whose whole group is killed when ctx is done.
func (m *machine) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.SysProcAttr = m.home, process.NewSession()
	cmd.Env = []string{
		m.mark, "PATH=" + os.Getenv("PATH"), "HOME=" + m.home, "TMPDIR=" + filepath.Join(m.dir, "tmp"),
		"LANG=C.UTF-8",
	}
	cmd.Cancel = func() error {
		process.KillGroup(cmd.Process.Pid)
		return nil
	}
	return cmd
}

func exitStatus(cmd *exec.Cmd) int {
	return process.Status(cmd.ProcessState.Sys().(syscall.WaitStatus))
}

func (m *machine) wipe() { os.RemoveAll(m.dir) }

func (m *machine) stop() {
	const rounds = 50 // a process may fork while the others are killed
	for round := 0; round < rounds && m.killMarked(); round++ {
		time.Sleep(2 * time.Millisecond)
	}
}

func (m *machine) killMarked() (found bool) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ") // the pattern is well formed
	for _, path := range paths {
		if environ, _ := os.ReadFile(path); bytes.Contains(environ, []byte(m.mark)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			p, err := os.FindProcess(pid)
			if err != nil {
				continue
			}
			if err := p.Kill(); err == nil {
				found = true
			}
		}
	}
	return found
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
