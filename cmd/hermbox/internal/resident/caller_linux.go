package resident

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

const (
	// greetingTimeout is how long each side waits for the other before a command is handed over.
	greetingTimeout = 2 * time.Second
	statusFailed    = 125
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != "exec" {
		return
	}
	// Such as /dev/fd/63, from a process substitution. Only a child of this process can open it.
	if mention(os.Args, "/fd/") || mention(os.Environ(), "/fd/") {
		return
	}
	if !withholdOtherFiles() || mention(os.Args, "-stdin") || os.Getenv("HERMBOX_NO_RESIDENT") != "" {
		return
	}
	if c := findResident(); c != nil {
		syscall.Exit(handOver(c))
	}
}

func mention(texts []string, part string) bool {
	for _, text := range texts {
		for i := range len(text) - len(part) + 1 {
			if text[i:i+len(part)] == part {
				return true
			}
		}
	}
	return false
}

// findResident returns nil if the program must run the command by itself. Otherwise the slot stays locked.
func findResident() *conn {
	state := stateDir()
	// The resident process set its standard streams up as ones that block.
	flags := fcntl(syscall.Stdout, syscall.F_GETFL) | fcntl(syscall.Stderr, syscall.F_GETFL)
	if state == "" || flags&syscall.O_NONBLOCK != 0 {
		return nil
	}
	id, err := ownIdentity()
	if err != nil || hideProcess() != nil {
		return nil
	}
	s, err := takeSlot(state, id)
	if err != nil {
		return nil
	}
	c := s.greet(id)
	// Only an identity's second run takes the slot, so that a single one leaves nothing behind.
	if c == nil && s.noteRun(id) {
		if err := s.start(); err == nil {
			c = s.greet(id)
		}
	}
	if c == nil {
		s.release()
	}
	return c
}

// withholdOtherFiles keeps child processes from inheriting more than the standard streams. A resident process
// would hold a pipe or a lock long after the run, and a command must get the same with one as without.
func withholdOtherFiles() (ok bool) {
	dir, err := syscall.Open("/proc/self/fd", syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(dir)
	for entries := make([]byte, 4096); ; {
		n, err := syscall.ReadDirent(dir, entries)
		if n <= 0 {
			return err == nil
		}
		_, _, names := syscall.ParseDirent(entries[:n], -1, nil)
		for _, name := range names {
			if fd, _ := strconv.Atoi(name); fd > syscall.Stderr {
				syscall.CloseOnExec(fd)
			}
		}
	}
}

// fcntl returns a descriptor's flags, or -1.
func fcntl(fd, get int) int {
	flags, _, _ := syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), uintptr(get), 0)
	return int(flags)
}

// handOver has the resident process run the command line, and returns the exit status. From here on, the command
// may have run, so the program never goes back to running it by itself.
func handOver(c *conn) int {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	request := join(join(appendNumber(nil, len(os.Args)), os.Args), os.Environ())
	err := c.send(run, request, syscall.Stdin, syscall.Stdout, syscall.Stderr)
	go func() {
		<-signals
		signal.Stop(signals) // a second one ends both processes at once
		_ = c.send(interrupt, nil)
	}()
	for err == nil {
		var m message
		if m, err = c.receive(); err == nil && m.kind == exit {
			return number(m.data)
		} else if err == nil {
			go sendInput(c)
		}
	}
	if isBroken(syscall.Stdout) || isBroken(syscall.Stderr) {
		return 128 + int(syscall.SIGPIPE) // which is what ended it
	}
	_, _ = os.Stderr.WriteString("hermbox: the resident process ended while it ran the command\n" +
		"hermbox: hint: check what the command did before you run it again\n")
	return statusFailed
}

// sendInput sends the next byte of stdin, or none if there is none to be had.
func sendInput(c *conn) {
	var next [1]byte
	n, _ := os.Stdin.Read(next[:])
	_ = c.send(input, next[:n]) // handOver hears of a failure too
}

// isBroken reports whether a pipe or socket has lost its reader.
func isBroken(fd int) bool {
	const pollErr, pollHangUp = 0x8, 0x10
	polled := struct {
		fd             int32
		events, result int16
	}{fd: int32(fd)}
	var noWait syscall.Timespec
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PPOLL,
		uintptr(unsafe.Pointer(&polled)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return polled.result&(pollErr|pollHangUp) != 0
}
