package shell

import (
	"strings"
	"sync"
	"time"
)

// spareLifetime is how long a shell waits for a command.
const spareLifetime = 2 * time.Minute

// A shellKind is all that is settled when a shell on this machine starts.
type shellKind struct {
	sandbox, confinement, env string
	stdin, merged, files      bool
}

// kindOf leaves out the confinement.
func kindOf(sandbox Sandbox, call Call) shellKind {
	return shellKind{
		sandbox: sandbox.Key,
		env:     strings.Join(call.Env, "\x00"),
		stdin:   call.Stdin != nil,
		merged:  call.Stderr == nil,
		files:   len(call.Files) > 0,
	}
}

// A spare is a shell that was started ahead of its command, since starting bash is most of
// the time that a short command takes.
type spare struct {
	mu     sync.Mutex
	kind   shellKind // of the latest command, and of shell
	shell  *localShell
	expiry *time.Timer
}

// prepare is called after each command. It starts a shell only for the second in a row of one
// kind, so a program that runs one command pays nothing. One with stdin could not be tried twice.
func (s *spare) prepare(kind shellKind, start func() (*localShell, error)) {
	s.mu.Lock()
	if kind != s.kind {
		s.stopUnused()
		s.kind = kind
		s.mu.Unlock()
		return
	}
	// The command's result does not wait for this. The next command does, for the lock.
	go func() {
		defer s.mu.Unlock()
		if s.shell == nil && !kind.stdin && !kind.files {
			s.shell, _ = start() // the next command meets the same error
			s.expiry = time.AfterFunc(spareLifetime, func() { s.drop("") })
		}
	}()
}

// take returns the shell, if there is one of that kind.
func (s *spare) take(kind shellKind) (shell *localShell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shell != nil && kind == s.kind {
		select {
		case <-s.shell.ended: // its pid may be another's by now
		default:
			shell, s.shell = s.shell, nil
		}
	}
	s.stopUnused()
	return shell
}

// drop ends the shell, if its sandbox's key starts with prefix.
func (s *spare) drop(prefix string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if strings.HasPrefix(s.kind.sandbox, prefix) {
		s.stopUnused()
	}
}

func (s *spare) stopUnused() {
	if s.expiry != nil {
		s.expiry.Stop()
	}
	if s.shell != nil {
		s.shell.stopUnused()
		s.shell = nil
	}
}
