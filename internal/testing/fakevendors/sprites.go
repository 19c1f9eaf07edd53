package fakevendors

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// Sprites serves the API of Fly.io's Sprites. It gives every sprite the same size, whatever
// was asked for.
type Sprites struct {
	*Server
	// TextExit has an exit reported as JSON, and a session's id as a string.
	TextExit atomic.Bool

	turns   atomic.Int64
	sockets map[*websocket.Conn]bool
	asked   map[string]SpriteConfig
}

// A SpriteConfig is the size that a sprite was asked for in.
type SpriteConfig struct {
	CPUs      int `json:"cpus"`
	RAMMB     int `json:"ram_mb"`
	StorageGB int `json:"storage_gb"`
}

// NewSprites starts a fake that ends with the test.
func NewSprites(t testing.TB) *Sprites {
	s := &Sprites{sockets: map[*websocket.Conn]bool{}, asked: map[string]SpriteConfig{}}
	s.Server = start(t, func(status int, message string) object {
		return object{"error": http.StatusText(status), "message": message}
	})
	t.Cleanup(func() { s.Cut(false) })
	route(s.Server, "GET /v1/sprites", func(*http.Request, none) (int, any) {
		all := []object{}
		for name := range s.machines {
			all = append(all, describeSprite(name))
		}
		return 200, object{"sprites": all, "has_more": false}
	})
	route(s.Server, "POST /v1/sprites", s.create)
	route(s.Server, "GET /v1/sprites/{name}", func(r *http.Request, _ none) (int, any) {
		if s.machines[r.PathValue("name")] == nil {
			return 404, "sprite not found"
		}
		return 200, describeSprite(r.PathValue("name"))
	})
	route(s.Server, "DELETE /v1/sprites/{name}", func(r *http.Request, _ none) (int, any) {
		if s.machines[r.PathValue("name")] == nil {
			return 404, "sprite not found"
		}
		s.destroy(r.PathValue("name"))
		return 204, nil
	})
	s.routes.HandleFunc("GET /v1/sprites/{name}/exec", s.exec)
	return s
}

// Asked returns the size that was last asked for under a name.
func (s *Sprites) Asked(name string) SpriteConfig {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[name]
}

// Turns counts how often, since it was last called, input has been answered by output.
func (s *Sprites) Turns() int { return int(s.turns.Swap(0)) }

// Cut ends every WebSocket without an exit, in good order or not.
func (s *Sprites) Cut(orderly bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.sockets {
		if orderly {
			go conn.Close(websocket.StatusNormalClosure, "")
		} else {
			_ = conn.CloseNow()
		}
	}
	clear(s.sockets)
}

func describeSprite(name string) object {
	return object{"id": "sprite-" + name, "name": name, "status": "cold", "url": "https://" + name + ".sprites.example"}
}

func (s *Sprites) create(_ *http.Request, request struct {
	Name   string
	Config SpriteConfig
}) (int, any) {
	if s.machines[request.Name] != nil {
		return 409, "a sprite with that name exists"
	}
	if _, err := s.newMachine(request.Name); err != nil {
		return 500, err.Error()
	}
	s.asked[request.Name] = request.Config
	return 201, describeSprite(request.Name)
}

func (s *Sprites) exec(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	m := s.machines[r.PathValue("name")]
	s.mu.Unlock()
	query, queryErr := url.ParseQuery(r.URL.RawQuery) // a bare semicolon is an error
	grace, graceErr := time.ParseDuration(cmp.Or(query.Get("max_run_after_disconnect"), "10s"))
	switch {
	case len(r.RequestURI) > 40<<10:
		s.refuse(w, 414, "the URL is too long")
	case m == nil:
		s.refuse(w, 404, "sprite not found")
	case queryErr != nil || graceErr != nil || len(query["cmd"]) == 0:
		s.refuse(w, 400, "the query is malformed")
	default:
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer conn.CloseNow() //nolint:errcheck // it may be closed already
		ctx, kill := context.WithCancel(context.Background())
		defer kill()
		cmd := m.command(ctx, cmp.Or(query.Get("path"), query["cmd"][0]), query["cmd"][1:]...)
		if env := query["env"]; env != nil {
			cmd.Env = append([]string{m.mark}, env...) // it replaces the sprite's own
		}
		s.carry(conn, cmd, query.Get("stdin") == "true", func() {
			if grace > 0 {
				time.AfterFunc(grace, kill)
			}
		})
	}
}

// carry runs a process. The loss of the connection does not end its stdin.
func (s *Sprites) carry(conn *websocket.Conn, cmd *exec.Cmd, wantsInput bool, disconnected func()) {
	s.mu.Lock()
	s.sockets[conn] = true
	s.mu.Unlock()
	ctx := context.Background()
	event := func(message object) {
		text, _ := json.Marshal(message)
		_ = conn.Write(ctx, websocket.MessageText, text) // the client may have gone
	}
	var heard atomic.Bool
	stream := func(first byte) io.Writer {
		return writerFunc(func(p []byte) {
			if heard.Swap(false) {
				s.turns.Add(1)
			}
			_ = conn.Write(ctx, websocket.MessageBinary, append([]byte{first}, p...))
		})
	}
	textual := s.TextExit.Load()
	event(object{
		"type": "session_info", "session_id": map[bool]any{false: 1, true: rand.Text()}[textual], "tty": false,
	})
	event(object{"type": "port_opened", "port": 8080})

	cmd.Stdout, cmd.Stderr = stream(1), stream(2)
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		conn.Close(websocket.StatusNormalClosure, "") // with no exit
		return
	}
	if !wantsInput {
		stdin.Close()
	}
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		defer disconnected()
		conn.SetReadLimit(64 << 10)
		for {
			kind, message, err := conn.Read(ctx)
			switch {
			case err != nil:
				return
			case kind != websocket.MessageBinary || len(message) == 0:
			case message[0] == 0:
				heard.Store(true)
				_, _ = stdin.Write(message[1:]) // the process may have ended
			case message[0] == 4:
				stdin.Close()
			}
		}
	}()
	_ = cmd.Wait() // the exit code tells
	if textual {
		event(object{"type": "exit", "exit_code": exitStatus(cmd)})
	} else {
		_, _ = stream(3).Write([]byte{byte(exitStatus(cmd))})
	}
	select {
	case <-gone:
	case <-time.After(5 * time.Second): // it lingers
	}
}
