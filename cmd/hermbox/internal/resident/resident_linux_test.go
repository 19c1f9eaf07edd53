package resident

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, path string, flags int) int {
	fd := must(syscall.Open(path, flags|syscall.O_CLOEXEC, 0o600))
	t.Cleanup(func() { syscall.Close(fd) })
	return fd
}

func TestACallerMustHaveTheIdentityAndWriteAccess(t *testing.T) {
	s := &server{id: identity("me"), socket: t.TempDir() + "/7"}
	lock := s.socket + lockSuffix
	writable := open(t, lock, syscall.O_RDWR|syscall.O_CREAT)
	const pathOnly = 0x200000
	for name, test := range map[string]struct {
		id    string
		files []int
		known bool
	}{
		"both":             {"me", []int{writable}, true},
		"another identity": {"me too", []int{writable}, false},
		"no file":          {"me", nil, false},
		"only read":        {"me", []int{open(t, lock, syscall.O_RDONLY)}, false},
		"only named":       {"me", []int{open(t, lock, pathOnly|syscall.O_RDWR)}, false},
		"another file":     {"me", []int{open(t, lock+"2", syscall.O_RDWR|syscall.O_CREAT)}, false},
	} {
		if got := s.isKnown(message{hello, []byte(test.id), test.files}); got != test.known {
			t.Errorf("%s: known is %v", name, got)
		}
	}
}

func TestASlotIsPrivateAndHasOneCaller(t *testing.T) {
	state, id := t.TempDir(), identity("me")
	first := must(takeSlot(state, id))
	if _, err := takeSlot(state, id); !errors.Is(err, syscall.EWOULDBLOCK) {
		t.Errorf("a second caller got %v", err)
	}
	first.release()
	must(takeSlot(state, id)).release()

	if err := os.Chmod(state+"/resident", 0o770); err != nil {
		t.Fatal(err)
	}
	if _, err := takeSlot(state, id); !errors.Is(err, os.ErrPermission) {
		t.Errorf("in a folder that others can write: %v", err)
	}
}

func TestOnlyARecentRunOfTheSameIdentityIsARepeat(t *testing.T) {
	s := must(takeSlot(t.TempDir(), identity("a")))
	defer s.release()
	var got []bool
	for _, id := range []string{"a", "a", "b", "b"} {
		got = append(got, s.noteRun(identity(id)))
	}
	earlier := time.Now().Add(-idleLimit)
	if err := os.Chtimes(s.path+lockSuffix, earlier, earlier); err != nil {
		t.Fatal(err)
	}
	if got = append(got, s.noteRun(identity("b"))); !slices.Equal(got, []bool{false, true, false, true, false}) {
		t.Errorf("got %v", got)
	}
}

func TestAnIdleServerEnds(t *testing.T) {
	path, listener := t.TempDir()+"/7", must(newSocket())
	defer syscall.Close(listener)
	err := errors.Join(syscall.Bind(listener, &syscall.SockaddrUnix{Name: path}), syscall.Listen(listener, 1),
		setTimeout(listener, time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	s := &server{listener: listener, socket: path, idleLimit: 50 * time.Millisecond}
	began := time.Now()
	if s.serve(); time.Since(began) < s.idleLimit {
		t.Error("it ended for another reason")
	}
}

func TestMessagesArriveWhole(t *testing.T) {
	ends := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	defer closeAll(ends[:])
	from, to := &conn{fd: ends[0]}, &conn{fd: ends[1]}
	// It is larger than the socket's buffer.
	args := []string{"", "a\nb", string(slices.Repeat([]byte{0xff}, 2<<20))}
	sent := make(chan error)
	go func() { sent <- from.send(run, join(nil, args), ends[0]) }()
	m := must(to.receive())
	defer closeAll(m.files)
	if err := <-sent; err != nil || m.kind != run || !slices.Equal(split(m.data, 0), args) || len(m.files) != 1 {
		t.Errorf("got kind %d, %d bytes and %d files: %v", m.kind, len(m.data), len(m.files), err)
	}

	must(syscall.Write(ends[0], appendNumber([]byte{byte(hello)}, maxMessage+1)))
	if _, err := to.receive(); !errors.Is(err, syscall.EMSGSIZE) {
		t.Errorf("past the limit: %v", err)
	}
}
