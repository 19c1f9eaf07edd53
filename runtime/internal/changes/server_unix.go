//go:build unix

package changes

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	goruntime "runtime"
	"sync"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/internal/unixsocket"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

const (
	// This program is a recorder if its command line is this name and a socket. It inherits the listener.
	recorderName = "hermbox-recorder"
	listenerFD   = 3

	tickInterval = 250 * time.Millisecond
)

func init() {
	if len(os.Args) != 2 || os.Args[0] != recorderName {
		return
	}
	// This goroutine is tied to the main thread, and so is slow to wake.
	done := make(chan error)
	go func() { done <- serve(os.Args[1]) }()
	if err := <-done; err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", recorderName, err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit would wait for the race detector
}

// launch starts a recorder in the place of any earlier one. It can be dialled at once.
func launch(socket string) error {
	os.Remove(socket)
	listener, err := unixsocket.Listen("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	self := "/proc/self/exe"
	if goruntime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return err
		}
	}
	cmd := &exec.Cmd{
		Path: self, Args: []string{recorderName, socket}, Env: []string{}, Dir: "/",
		ExtraFiles: []*os.File{file}, SysProcAttr: process.NewSession(),
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go cmd.Wait() //nolint:errcheck // it is only reaped; clients notice its death
	return nil
}

// serve returns when the recorder is no longer needed, or can no longer be reached.
func serve(socket string) error {
	if err := secrets.HideProcess(); err != nil {
		return err
	}
	_ = process.CloseInherited(listenerFD + 1) // a recorder works without /dev/fd too
	file := os.NewFile(listenerFD, "listener")
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	file.Close()
	own, err := os.Lstat(socket)
	if err != nil {
		return err
	}
	program, _ := os.Executable()
	installed, _ := os.Stat(program) // without either, no upgrade is noticed
	r := &recorder{sandboxes: map[sandboxRef]bool{}, asked: time.Now()}
	go r.accept(listener)
	for range time.Tick(tickInterval) {
		if now, _ := os.Lstat(socket); !os.SameFile(now, own) { // one that is gone is not the same
			break
		}
		r.tick()
		now, _ := os.Stat(program)
		if r.mu.Lock(); !r.isNeeded(installed != nil && !os.SameFile(now, installed)) {
			return os.Remove(socket) // with the lock, so that no further call begins
		}
		r.mu.Unlock()
	}
	return nil
}

func (r *recorder) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(tickInterval) // the system is short of descriptors or memory
			continue
		}
		go r.serveClient(conn)
	}
}

func (r *recorder) serveClient(conn net.Conn) {
	defer conn.Close()
	requests, replies := gob.NewDecoder(conn), gob.NewEncoder(conn)
	var call *writer
	for {
		var req request
		if requests.Decode(&req) != nil {
			break
		}
		var answer reply
		stop := r.reportProgress(replies)
		answer, call = r.answer(req, call)
		stop()
		if replies.Encode(answer) != nil {
			break
		}
	}
	if call != nil {
		r.abandon(call)
	}
}

// reportProgress tells a client each second that its request is being worked on, until stop.
func (r *recorder) reportProgress(replies *gob.Encoder) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	stopped := false
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(time.Second, func() {
		mu.Lock()
		defer mu.Unlock()
		working := reply{Working: true}
		if progress := r.progress.Load(); progress != nil {
			working.Progress = *progress
		}
		if !stopped && replies.Encode(working) == nil {
			timer.Reset(time.Second)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}

func hasOtherNames(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode().IsRegular() && stat.Nlink > 1
}
