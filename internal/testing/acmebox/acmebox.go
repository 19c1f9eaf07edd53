// Package acmebox is the made-up sandbox service of the tutorial and of tests.
//
// It isolates nothing: a box is a directory, and its commands run on this machine as
// the server's user. So it listens only on loopback, and wants a token.
//
//	POST   /v1/boxes                        {name} → {name, home}
//	POST   /v1/boxes/NAME/exec              {command, timeout} → {exit_code, output}
//	DELETE /v1/boxes/NAME?keep_files=true
package acmebox

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const maxRequest = 1 << 20

// A Server is a running AcmeBox.
type Server struct {
	// URL is the value for terminal.acmebox_url.
	URL string

	token, root string
	http        *http.Server

	mu    sync.Mutex
	boxes map[string]*box
}

// Start serves on a loopback address such as 127.0.0.1:0. Boxes are kept under root.
func Start(address, token, root string) (*Server, error) {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address and port, such as 127.0.0.1:8377", address)
	}
	if len(token) < 8 {
		return nil, errors.New("the token must have at least 8 characters")
	}
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + listener.Addr().String(), token: token, root: root, boxes: map[string]*box{}}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/boxes", s.endpoint(s.create))
	mux.Handle("POST /v1/boxes/{name}/exec", s.endpoint(s.exec))
	mux.Handle("DELETE /v1/boxes/{name}", s.endpoint(s.delete))
	s.http = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = s.http.Serve(listener) }() // it ends with Close
	return s, nil
}

// Close stops the server and every box, and leaves their files.
func (s *Server) Close() {
	s.http.Close()
	for _, name := range s.Boxes() {
		s.stop(name)
	}
}

// Boxes returns the names of the running boxes, in order.
func (s *Server) Boxes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.boxes))
}

// Destroy ends a box and removes its files, as a vendor's expiry would.
func (s *Server) Destroy(name string) error {
	if !isName(name) {
		return fmt.Errorf("%q is not a box's name", name)
	}
	s.stop(name)
	return os.RemoveAll(filepath.Join(s.root, name))
}

func (s *Server) stop(name string) {
	s.mu.Lock()
	b := s.boxes[name]
	delete(s.boxes, name)
	s.mu.Unlock()
	if b != nil {
		b.stop()
	}
}

func isName(name string) bool {
	return name != "" && len(name) <= 63 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

type object = map[string]any

func problem(status int, message any) (int, object) {
	return status, object{"error": fmt.Sprint(message)}
}

func (s *Server) endpoint(handle func(*http.Request) (status int, answer object)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, answer := problem(http.StatusUnauthorized, "the token is missing or wrong")
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) == 1 {
			r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
			status, answer = handle(r)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(answer) // the client may have gone
	})
}

func (s *Server) create(r *http.Request) (int, object) {
	var request struct{ Name string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || !isName(request.Name) {
		return problem(http.StatusBadRequest, "name must be made of lower-case letters, digits and hyphens")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.boxes[request.Name]
	if b == nil {
		var err error
		if b, err = newBox(filepath.Join(s.root, request.Name)); err != nil {
			return problem(http.StatusInternalServerError, err)
		}
		s.boxes[request.Name] = b
	}
	return http.StatusOK, object{"name": request.Name, "home": b.home}
}

func (s *Server) exec(r *http.Request) (int, object) {
	var request struct {
		Command string
		Timeout int // seconds; zero is no limit
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return problem(http.StatusBadRequest, err)
	}
	s.mu.Lock()
	b := s.boxes[r.PathValue("name")]
	s.mu.Unlock()
	if b == nil {
		return problem(http.StatusNotFound, "there is no such box")
	}
	exitCode, output, err := b.run(request.Command, time.Duration(request.Timeout)*time.Second)
	if err != nil {
		return problem(http.StatusInternalServerError, err)
	}
	return http.StatusOK, object{"exit_code": exitCode, "output": output}
}

func (s *Server) delete(r *http.Request) (int, object) {
	name := r.PathValue("name")
	if _, err := os.Stat(filepath.Join(s.root, name)); err != nil || !isName(name) {
		return problem(http.StatusNotFound, "there is no such box")
	}
	if r.URL.Query().Get("keep_files") == "true" {
		s.stop(name)
	} else if err := s.Destroy(name); err != nil {
		return problem(http.StatusInternalServerError, err)
	}
	return http.StatusOK, object{}
}
