//go:build linux

// Package fakemodal serves on loopback the calls that Modal's SDK makes for a sandbox.
//
// Commands are real, and run on this machine. A sandbox's files are a directory that is its
// home, and a snapshot is a copy of that.
package fakemodal

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// The credentials that a server accepts.
const (
	TokenID     = "ak-0123456789"
	TokenSecret = "as-9876543210"
)

// A Server is Modal's control plane and its command router.
type Server struct {
	address, dir, jwt string

	mu          sync.Mutex
	calls       []string
	faults      map[string]error
	cuts        int
	images      map[string]string   // to the directory of its files, if it has any
	entrypoints map[string][]string // by image
	boxes       []*box
	processes   map[string]*process
	lastID      int
}

// Start starts a server that ends, with its sandboxes, when the test does.
func Start(t testing.TB) *Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(time.Hour).Unix()))
	s := &Server{
		address: listener.Addr().String(), dir: t.TempDir(), jwt: "e30." + claims + ".signature",
		faults: map[string]error{}, images: map[string]string{}, processes: map[string]*process{},
		entrypoints: map[string][]string{},
	}
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo,
			handle grpc.UnaryHandler) (any, error) {
			if err := s.admit(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo,
			handle grpc.StreamHandler) error {
			if err := s.admit(stream.Context(), info.FullMethod); err != nil {
				return err
			}
			return handle(server, stream)
		}))
	pb.RegisterModalClientServer(server, control{Server: s})
	pb.RegisterTaskCommandRouterServer(server, router{Server: s})
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(func() {
		server.Stop()
		s.Expire()
	})
	return s
}

// URL returns the value for MODAL_SERVER_URL.
func (s *Server) URL() string { return "http://" + s.address }

func (s *Server) admit(ctx context.Context, method string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, path.Base(method))
	has := func(key, value string) bool {
		return slices.Contains(metadata.ValueFromIncomingContext(ctx, key), value)
	}
	signedIn := has("authorization", "Bearer "+s.jwt)
	if path.Dir(method) == "/"+pb.ModalClient_ServiceDesc.ServiceName {
		signedIn = has("x-modal-token-id", TokenID) && has("x-modal-token-secret", TokenSecret)
	}
	if !signedIn {
		return status.Error(codes.Unauthenticated, "Token not found")
	}
	return s.faults[path.Base(method)]
}

// Calls returns the methods that have been called since it was last asked.
func (s *Server) Calls() (methods []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	methods, s.calls = s.calls, nil
	return methods
}

// Fail has every call of a method answered with the code, until that is OK.
func (s *Server) Fail(method string, code codes.Code) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[method] = status.Error(code, "made to fail")
}

// CutStreams breaks each of the next n streams of output that deliver anything.
func (s *Server) CutStreams(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cuts = n
}

// Running returns the definitions of the sandboxes that have not ended.
func (s *Server) Running() (definitions []*pb.Sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.boxes {
		if b.result == nil {
			definitions = append(definitions, b.definition)
		}
	}
	return definitions
}

// Snapshots counts those that were asked for and have not been deleted.
func (s *Server) Snapshots() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, dir := range s.images {
		if dir != "" && !slices.ContainsFunc(s.boxes, func(b *box) bool { return b.exitSnapshot == id }) {
			n++
		}
	}
	return n
}

// Expire ends every sandbox, as its timeout would.
func (s *Server) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.boxes {
		s.end(b, pb.GenericResult_GENERIC_STATUS_TIMEOUT)
	}
}

func (s *Server) newID(prefix string) string {
	s.lastID++
	return fmt.Sprintf("%s-%d", prefix, s.lastID)
}
