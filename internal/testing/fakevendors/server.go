// Package fakevendors holds fakes of cloud sandbox services, for tests. Each listens on
// loopback and runs real commands on this machine, with a directory for a sandbox.
//
// A fake serves the routes that hermbox uses, with the oddities that are on record for
// them. tests/vendorclients checks each with its vendor's own client.
package fakevendors

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Token is the credential that every fake accepts.
const Token = "vendor-canary-0123456789"

type object = map[string]any

// A Fault takes the place of one answer.
type Fault struct {
	// Status is the answer's. Zero breaks the connection.
	Status int
	Header http.Header
	// Late lets the request have its effect first.
	Late bool
	// Cut breaks the connection after that many bytes of the real answer's body.
	Cut int
	// Short gives the service only that many bytes of the request's body.
	Short int64
	// Skip lets the request through, so that a later one meets the next fault.
	Skip bool
}

// A Server is what the fakes have in common.
type Server struct {
	URL string

	root    string
	routes  *http.ServeMux
	problem func(status int, message string) object
	// credential returns what a request signs in with, and whether that will do.
	credential func(*http.Request) (sent string, accepted bool)

	// mu guards the vendor's own state too.
	mu       sync.Mutex
	machines map[string]*machine
	requests []string
	faults   map[string][]Fault
}

func start(t testing.TB, problem func(int, string) object) *Server {
	s := &Server{
		root:       t.TempDir(),
		routes:     http.NewServeMux(),
		problem:    problem,
		credential: bearer,
		machines:   map[string]*machine{},
		faults:     map[string][]Fault{},
	}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = server.URL
	t.Cleanup(func() {
		server.CloseClientConnections()
		s.mu.Lock()
		for _, m := range s.machines {
			m.stop()
		}
		s.mu.Unlock()
		server.Close()
	})
	return s
}

func bearer(r *http.Request) (sent string, accepted bool) {
	sent = r.Header.Get("Authorization")
	return sent, sent == "Bearer "+Token
}

// Requests returns the method and path of each request since it was last called.
func (s *Server) Requests() (requests []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}

// Fail has the next requests whose method and path end in suffix meet the faults, one each.
func (s *Server) Fail(suffix string, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[suffix] = faults
}

// Names lists the sandboxes that exist, running or not.
func (s *Server) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.machines))
}

// Vanish destroys every sandbox behind its owner's back.
func (s *Server) Vanish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.machines {
		s.destroy(name)
	}
}

func (s *Server) destroy(name string) {
	s.machines[name].stop()
	s.machines[name].wipe()
	delete(s.machines, name)
}

func (s *Server) admit(r *http.Request) (_ Fault, faulty bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	request := r.Method + " " + r.URL.Path
	s.requests = append(s.requests, request)
	if _, accepted := s.credential(r); !accepted {
		return Fault{Status: http.StatusUnauthorized}, true
	}
	for suffix, faults := range s.faults {
		if len(faults) > 0 && strings.HasSuffix(request, suffix) {
			s.faults[suffix] = faults[1:]
			return faults[0], !faults[0].Skip
		}
	}
	return Fault{}, false
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	fault, faulty := s.admit(r)
	switch {
	case !faulty:
		s.routes.ServeHTTP(w, r)
		return
	case fault.Short > 0:
		r.Body = io.NopCloser(io.LimitReader(r.Body, fault.Short))
		s.routes.ServeHTTP(httptest.NewRecorder(), r)
	case fault.Cut > 0:
		s.routes.ServeHTTP(&cutter{w, fault.Cut}, r)
	case fault.Late:
		s.routes.ServeHTTP(httptest.NewRecorder(), r)
	}
	if fault.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), fault.Header)
	// Careless services quote what they were sent.
	sent, _ := s.credential(r)
	s.refuse(w, fault.Status, http.StatusText(fault.Status)+" for "+sent)
}

type cutter struct {
	http.ResponseWriter
	left int
}

func (c *cutter) Write(p []byte) (int, error) {
	n, _ := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	_ = http.NewResponseController(c.ResponseWriter).Flush()
	if c.left -= n; c.left == 0 {
		panic(http.ErrAbortHandler)
	}
	return n, nil
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

func (s *Server) refuse(w http.ResponseWriter, status int, message string) {
	answer(w, status, s.problem(status, message))
}

// decode reads a request's body, which may be empty, or else refuses the request.
func (s *Server) decode(w http.ResponseWriter, r *http.Request, into any) bool {
	if err := json.NewDecoder(r.Body).Decode(into); err != nil && !errors.Is(err, io.EOF) {
		s.refuse(w, http.StatusBadRequest, err.Error())
		return false
	}
	return true
}

// route adds a handler that answers at once, under the lock. One that gives a string refuses.
func route[Request any](s *Server, pattern string, handle func(*http.Request, Request) (status int, body any)) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if !s.decode(w, r, &request) {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		status, body := handle(r, request)
		if message, refused := body.(string); refused {
			body = s.problem(status, message)
		}
		answer(w, status, body)
	})
}

type none = struct{}

func timestamp() string { return time.Now().UTC().Format(time.RFC3339) }
