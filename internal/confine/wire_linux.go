package confine

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// The verbs of messages. A request is answered by sayDone or sayFailed.
const (
	// From a supervisor, on every new connection: it will stay until that closes.
	sayReady = "ready"
	// From a client, and passed on to the keeper.
	sayRun   = "run"   // access, arg, env, umask, terminal, rows, columns; a socket for sayExited, the command's files
	sayBegin = "begin" // access
	// From a client.
	sayEnd  = "end"  // answered with notices
	sayStop = "stop" // end every process in the jail; answered by closing the connection
	// From a supervisor.
	saySetUp      = "set-up"     // kind, landlock, network, shielded; the host's sockets; answered with an occupancy
	sayReadOnly   = "read-only"  // access, path
	saySizeShm    = "size-shm"   // bytes; answered with a descriptor of /dev/shm
	saySegments   = "segments"   // request; answered with bytes
	sayBackground = "background" // answered with found and empty

	sayDone   = "done"
	sayFailed = "failed" // kind, message, hint
	sayExited = "exited" // status
	// Before sayExited, for a command on a terminal.
	sayTerminal = "terminal" // its master
)

const (
	socketType = "unixpacket"
	// A message goes in packets of packetSize, and one that is shorter.
	packetSize = 16 << 10
	maxMessage = 16 << 20
	maxFiles   = 16
)

// A message is sent as its verb and words of the form name=value, parted by zero bytes.
type message struct {
	verb   string
	fields fields
	files  []int
	// pid is translated by the kernel from the sender's pid namespace to the receiver's.
	pid int
}

type fields map[string][]string

func (f fields) text(name string) string { return strings.Join(f[name], "") }
func (f fields) flag(name string) bool   { return f.text(name) == "true" }

func (f fields) number(name string) int {
	n, _ := strconv.Atoi(f.text(name)) // one that is absent is zero
	return n
}

func (f fields) set(name string, value any) fields {
	f[name] = []string{fmt.Sprint(value)}
	return f
}

func accessFields(a backend.Access) fields {
	return fields{
		"read": a.Read, "write": a.Write, "workspace": a.Workspace, "links": a.Links,
		"hidden": a.Hidden, "denied": a.Denied, "read-only": a.ReadOnly,
		"held": {a.Protection.Store}, "open": a.Protection.Open, "sandboxes": a.Protection.Sandboxes,
		"user-home": {a.Protection.UserHome}, "git-configs": a.Protection.GitConfigs,
	}.set("home", a.Home).set("temp", a.Temp).set("network", a.Network).
		set("memory", a.MemoryMB).set("processes", a.Processes).set("linger", a.Linger.Milliseconds())
}

func (f fields) access() backend.Access {
	return backend.Access{
		Read: f["read"], Write: f["write"], Workspace: f["workspace"], Links: f["links"],
		Hidden: f["hidden"], Denied: f["denied"], ReadOnly: f["read-only"],
		Protection: backend.Protection{
			Store: f.text("held"), Open: f["open"], Sandboxes: f["sandboxes"],
			UserHome: f.text("user-home"), GitConfigs: f["git-configs"],
		},
		Home: f.text("home"), Temp: f.text("temp"), Network: f.flag("network"),
		MemoryMB: f.number("memory"), Processes: f.number("processes"),
		Linger: time.Duration(f.number("linger")) * time.Millisecond,
	}
}

func (m message) closeFiles() {
	for _, fd := range m.files {
		unix.Close(fd)
	}
}

// A link carries messages between two of the jail's parties.
type link struct{ *net.UnixConn }

// newLink returns a link, and its other end as a descriptor.
func newLink() (link, int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return link{}, 0, os.NewSyscallError("socketpair", err)
	}
	l, err := linkFrom(pair[0])
	if err != nil {
		unix.Close(pair[1])
	}
	return l, pair[1], err
}

// linkFrom takes over a descriptor.
func linkFrom(fd int) (link, error) {
	file := os.NewFile(uintptr(fd), "link")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return link{}, err
	}
	return link{conn.(*net.UnixConn)}, nil
}

// receivePids has the kernel fill in the pid of every message that arrives.
func (l link) receivePids() error {
	raw, err := l.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	})
	return errors.Join(controlErr, err)
}

func (m message) encode() ([]byte, error) {
	text := []byte(m.verb)
	for name, values := range m.fields {
		for _, value := range values {
			if strings.Contains(value, "\x00") {
				return nil, fmt.Errorf("a value of %s holds a zero byte", name)
			}
			text = append(text, "\x00"+name+"="+value...)
		}
	}
	if len(text)%packetSize == 0 {
		text = append(text, 0)
	}
	return text, nil
}

func (l link) send(m message) error {
	text, err := m.encode()
	if err != nil {
		return err
	}
	var attached []byte
	if len(m.files) > 0 {
		attached = unix.UnixRights(m.files...)
	}
	if m.pid != 0 {
		sender := unix.Ucred{Pid: int32(m.pid), Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())}
		attached = append(attached, unix.UnixCredentials(&sender)...)
	}
	for packet := range slices.Chunk(text, packetSize) {
		if _, _, err := l.WriteMsgUnix(packet, attached, nil); err != nil {
			return err
		}
		attached = nil
	}
	return nil
}

var packets = sync.Pool{New: func() any { return new([packetSize]byte) }}

// receive waits for a message, for ever if timeout is zero.
func (l link) receive(timeout time.Duration) (message, error) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = l.SetReadDeadline(deadline) // on a closed connection the read fails too

	buffer := packets.Get().(*[packetSize]byte)
	defer packets.Put(buffer)
	text := buffer[:]
	attached := make([]byte, unix.CmsgSpace(4*maxFiles)+unix.CmsgSpace(unix.SizeofUcred))
	n, attachedSize, _, _, err := l.ReadMsgUnix(text, attached)
	if err != nil {
		return message{}, err
	}
	m := message{fields: fields{}}
	controls, _ := unix.ParseSocketControlMessage(attached[:attachedSize]) // the kernel wrote them
	for _, control := range controls {
		if files, err := unix.ParseUnixRights(&control); err == nil {
			m.files = files
		} else if sender, err := unix.ParseUnixCredentials(&control); err == nil {
			m.pid = int(sender.Pid)
		}
	}
	for text = text[:n]; n == packetSize; {
		packet := make([]byte, packetSize)
		if n, err = l.Read(packet); err != nil || len(text) > maxMessage {
			m.closeFiles()
			return message{}, io.ErrUnexpectedEOF
		}
		text = append(text, packet[:n]...)
	}

	words := strings.Split(string(text), "\x00")
	m.verb = words[0]
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		m.fields[name] = append(m.fields[name], value)
	}
	return m, nil
}

// errNoAnswer is the cause of an error in the link itself, as opposed to a refusal.
var errNoAnswer = errors.New("the jail did not answer")

// expect receives a message with the given verb, or the error that was sent instead.
func (l link) expect(verb string, timeout time.Duration) (message, error) {
	m, err := l.receive(timeout)
	switch {
	case err != nil:
		return m, fmt.Errorf("%w: %w", errNoAnswer, err)
	case m.verb != verb:
		return m, &abi.Error{
			Kind: abi.Kind(m.fields.text("kind")), Message: m.fields.text("message"), Hint: m.fields.text("hint"),
		}
	}
	return m, nil
}

// ask sends a request and waits for its answer.
func (l link) ask(request message, timeout time.Duration) (message, error) {
	if err := l.send(request); err != nil {
		if _, isLink := errors.AsType[*net.OpError](err); isLink {
			err = fmt.Errorf("%w: %w", errNoAnswer, err)
		}
		return message{}, err
	}
	return l.expect(sayDone, timeout)
}

// answer replies to a request. A party that has gone needs no answer.
func (l link) answer(reply message, err error) {
	reply.verb = sayDone
	if err != nil {
		flat := abi.AsError(err)
		reply = message{
			verb:   sayFailed,
			fields: fields{}.set("kind", string(flat.Kind)).set("message", flat.Message).set("hint", flat.Hint),
		}
	}
	_ = l.send(reply)
}
