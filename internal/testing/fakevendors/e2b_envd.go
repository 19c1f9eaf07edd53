package fakevendors

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// envd is the proxy, which goes by two headers, and then envd's check of the token.
func (e *E2B) envd(handle func(http.ResponseWriter, *http.Request, *machine)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		e.mu.Lock()
		b := e.living()[r.Header.Get("E2b-Sandbox-Id")]
		running := b != nil && !b.Paused
		e.mu.Unlock()
		switch {
		case !running:
			e.refuse(w, 502, "The sandbox was not found")
		case r.Header.Get("E2b-Sandbox-Port") != "49983":
			e.refuse(w, 502, "The sandbox is running but port is not open")
		case r.Header.Get("X-Access-Token") != b.envdToken:
			e.refuse(w, 401, "unauthorized access, please provide a valid access token or method signing if supported")
		default:
			handle(w, r, b.machine)
		}
	}
}

// An eventStream writes Connect's frames: a byte of flags, a length, and JSON.
type eventStream struct {
	mu sync.Mutex
	w  http.ResponseWriter
	// cut is what [Fault.Cut] has panicked with, in a goroutine that may not be the handler's.
	cut any
}

func (s *eventStream) send(flags byte, message object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cut != nil {
		return
	}
	defer func() { s.cut = recover() }()
	text, _ := json.Marshal(message)
	_, _ = s.w.Write(append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(text))), text...))
	_ = http.NewResponseController(s.w).Flush() // the client may have gone
}

func (s *eventStream) event(kind string, fields object) {
	s.send(0, object{"event": object{kind: fields}})
}

// fail ends the stream with an error, which comes under status 200.
func (s *eventStream) fail(code, message string) {
	s.send(2, object{"error": object{"code": code, "message": message}})
}

// startProcess ends the process at its timeout, but neither its children nor when the client goes.
func (e *E2B) startProcess(w http.ResponseWriter, r *http.Request, m *machine) {
	if r.Header.Get("Content-Type") != "application/connect+json" {
		w.WriteHeader(http.StatusUnsupportedMediaType)
		return
	}
	w.Header().Set("Content-Type", "application/connect+json")
	stream := &eventStream{w: w}
	defer func() {
		if stream.cut != nil {
			panic(stream.cut)
		}
	}()
	var request struct {
		Process struct {
			Cmd, Cwd string
			Args     []string
			Envs     map[string]string
		}
		Stdin *bool
	}
	body, _ := io.ReadAll(r.Body) // one that is cut has the wrong length
	whole := len(body) >= 5 && int(binary.BigEndian.Uint32(body[1:])) == len(body)-5
	if !whole {
		stream.fail("invalid_argument", "protocol error: incomplete envelope")
		return
	}
	if err := json.Unmarshal(body[5:], &request); err != nil {
		stream.fail("invalid_argument", err.Error())
		return
	}

	ctx := context.Background()
	if ms, _ := strconv.Atoi(r.Header.Get("Connect-Timeout-Ms")); ms > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(ms)*time.Millisecond)
		defer cancel()
	}
	cmd := m.command(ctx, request.Process.Cmd, request.Process.Args...)
	cmd.Cancel, cmd.Dir = func() error { return cmd.Process.Kill() }, cmp.Or(request.Process.Cwd, cmd.Dir)
	for name, value := range request.Process.Envs {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if request.Stdin == nil || *request.Stdin {
		_, _ = cmd.StdinPipe() // it stays open, and Start reports any error
	}
	stream.run(ctx, cmd)
}

func (s *eventStream) run(ctx context.Context, cmd *exec.Cmd) {
	announced := make(chan struct{})
	output := func(name string) io.Writer {
		return writerFunc(func(p []byte) {
			<-announced
			s.event("data", object{name: p})
		})
	}
	cmd.Stdout, cmd.Stderr = output("stdout"), output("stderr")
	if err := cmd.Start(); err != nil {
		s.fail("invalid_argument", err.Error())
		return
	}
	s.event("start", object{"pid": cmd.Process.Pid})
	s.event("keepalive", object{})
	close(announced)
	err := cmd.Wait()
	if ctx.Err() != nil {
		s.fail("deadline_exceeded", "context deadline exceeded")
		return
	}
	// Protobuf's JSON leaves out what is zero.
	end := object{"status": cmd.ProcessState.String()}
	if cmd.ProcessState.Exited() {
		end["exited"] = true
	}
	if err != nil {
		end["exitCode"], end["error"] = cmd.ProcessState.ExitCode(), err.Error()
	}
	s.event("end", end)
	s.send(2, object{})
}

func (e *E2B) writeFile(w http.ResponseWriter, r *http.Request, m *machine) {
	path := r.URL.Query().Get("path")
	content, err := uploadedFile(r)
	if err == nil {
		err = m.write(path, content)
	}
	if err != nil {
		e.refuse(w, 400, err.Error())
		return
	}
	answer(w, 200, []object{{"name": filepath.Base(path), "path": path, "type": "file"}})
}

// uploadedFile returns a raw body, or a form's part named "file".
func uploadedFile(r *http.Request) (io.Reader, error) {
	if r.Header.Get("Content-Type") == "application/octet-stream" {
		return r.Body, nil
	}
	form, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	for {
		part, err := form.NextPart()
		if err != nil || part.FormName() == "file" {
			return part, err
		}
	}
}

func (e *E2B) readFile(w http.ResponseWriter, r *http.Request, m *machine) {
	path := r.URL.Query().Get("path")
	file, err := os.OpenInRoot(m.home, strings.TrimPrefix(path, m.home+"/"))
	if err != nil {
		e.refuse(w, 404, "path '"+path+"' does not exist")
		return
	}
	defer file.Close()
	http.ServeContent(w, r, "", time.Time{}, file)
}
