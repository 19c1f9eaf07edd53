//go:build linux

package fakemodal

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

type control struct {
	pb.UnimplementedModalClientServer
	*Server
}

// A box is a sandbox. Its id is its task's too.
type box struct {
	id, home     string
	definition   *pb.Sandbox
	result       *pb.GenericResult // nil while it runs
	exitSnapshot string
}

// start runs a process in the sandbox.
func (b *box) start(cmd *exec.Cmd) error {
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin", "HOME=" + b.home}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return nil
}

// kill ends the sandbox's processes, which are known by their home.
func (b *box) kill() {
	for found := true; found; {
		found = false
		environs, _ := filepath.Glob("/proc/[0-9]*/environ")
		for _, path := range environs {
			environ, _ := os.ReadFile(path)
			if slices.Contains(strings.Split(string(environ), "\x00"), "HOME="+b.home) {
				pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
				found = syscall.Kill(pid, syscall.SIGKILL) == nil || found
			}
		}
	}
}

// end and snapshot need the lock.
func (s *Server) end(b *box, how pb.GenericResult_GenericStatus) {
	if b.result != nil {
		return
	}
	b.result = pb.GenericResult_builder{Status: how}.Build()
	b.kill()
	if b.definition.GetExperimentalOptionsV2()["enable_exit_snapshot"] == "true" {
		b.exitSnapshot, _ = s.snapshot(b) // without one, the files are reported lost
	}
}

func (s *Server) snapshot(b *box) (string, error) {
	id := s.newID("im")
	s.images[id], s.entrypoints[id] = filepath.Join(s.dir, id), s.entrypoints[b.definition.GetImageId()]
	return id, exec.Command("cp", "-a", b.home, s.images[id]).Run()
}

// withBox calls f under the lock, with the sandbox that has the id, or runs under the name.
func withBox[T any](s *Server, id string, f func(*box) (*T, error)) (*T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.find(id); b != nil {
		return f(b)
	}
	return nil, status.Error(codes.NotFound, "no such sandbox")
}

func (s *Server) find(id string) *box {
	for _, b := range s.boxes {
		if b.id == id || b.result == nil && b.definition.GetName() == id {
			return b
		}
	}
	return nil
}

func (s control) AuthTokenGet(context.Context, *pb.AuthTokenGetRequest) (*pb.AuthTokenGetResponse, error) {
	return pb.AuthTokenGetResponse_builder{Token: s.jwt}.Build(), nil
}

func (s control) AppGetOrCreate(_ context.Context, r *pb.AppGetOrCreateRequest) (*pb.AppGetOrCreateResponse, error) {
	if r.GetObjectCreationType() != pb.ObjectCreationType_OBJECT_CREATION_TYPE_CREATE_IF_MISSING {
		return nil, status.Error(codes.NotFound, "no such app")
	}
	return pb.AppGetOrCreateResponse_builder{AppId: "ap-1"}.Build(), nil
}

func (s control) EnvironmentGetOrCreate(
	context.Context, *pb.EnvironmentGetOrCreateRequest,
) (*pb.EnvironmentGetOrCreateResponse, error) {
	settings := pb.EnvironmentSettings_builder{ImageBuilderVersion: "2025.06"}.Build()
	return pb.EnvironmentGetOrCreateResponse_builder{
		EnvironmentId: "en-1", Metadata: pb.EnvironmentMetadata_builder{Name: "main", Settings: settings}.Build(),
	}.Build(), nil
}

// ImageGetOrCreate builds any image but "absent". The entry point of "shell" is bash.
func (s control) ImageGetOrCreate(
	_ context.Context, r *pb.ImageGetOrCreateRequest,
) (*pb.ImageGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := s.newID("im")
	s.images[id] = ""
	for _, base := range r.GetImage().GetBaseImages() {
		s.images[id], s.entrypoints[id] = s.images[base.GetImageId()], s.entrypoints[base.GetImageId()]
	}
	result := pb.GenericResult_builder{Status: pb.GenericResult_GENERIC_STATUS_SUCCESS}
	for _, line := range r.GetImage().GetDockerfileCommands() {
		switch line {
		case "FROM absent":
			result = pb.GenericResult_builder{
				Status: pb.GenericResult_GENERIC_STATUS_FAILURE, Exception: "manifest unknown",
			}
		case "FROM shell":
			s.entrypoints[id] = []string{"/bin/bash"}
		case "ENTRYPOINT []":
			s.entrypoints[id] = nil
		}
	}
	return pb.ImageGetOrCreateResponse_builder{ImageId: id, Result: result.Build()}.Build(), nil
}

//nolint:revive // Modal's name
func (s control) ImageFromId(_ context.Context, r *pb.ImageFromIdRequest) (*pb.ImageFromIdResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.images[r.GetImageId()]; !ok {
		return nil, status.Error(codes.NotFound, "no such image")
	}
	return pb.ImageFromIdResponse_builder{ImageId: r.GetImageId()}.Build(), nil
}

func (s control) ImageDelete(_ context.Context, r *pb.ImageDeleteRequest) (*emptypb.Empty, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.images, r.GetImageId())
	return &emptypb.Empty{}, nil
}

func (s control) SandboxCreateV2(_ context.Context, r *pb.SandboxCreateV2Request) (*pb.SandboxCreateV2Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &box{id: s.newID("sb"), definition: r.GetDefinition()}
	if s.find(b.definition.GetName()) != nil {
		return nil, status.Error(codes.AlreadyExists, "the name is taken")
	}
	b.home = filepath.Join(s.dir, b.id)
	prepare := exec.Command("mkdir", b.home)
	if files := s.images[b.definition.GetImageId()]; files != "" {
		prepare = exec.Command("cp", "-a", files, b.home)
	}
	if err := prepare.Run(); err != nil {
		return nil, err
	}
	argv := slices.Concat(s.entrypoints[b.definition.GetImageId()], b.definition.GetEntrypointArgs())
	entrypoint := exec.Command(argv[0], argv[1:]...)
	if err := b.start(entrypoint); err != nil {
		return nil, err
	}
	s.boxes = append(s.boxes, b)
	go func() {
		_ = entrypoint.Wait() // the sandbox ends with it, however it ends
		s.mu.Lock()
		defer s.mu.Unlock()
		s.end(b, pb.GenericResult_GENERIC_STATUS_SUCCESS)
	}()
	access := pb.CommandRouterAccess_builder{Jwt: s.jwt, Url: "https://" + s.address}.Build()
	return pb.SandboxCreateV2Response_builder{SandboxId: b.id, TaskId: b.id, CommandRouterAccess: access}.Build(), nil
}

func (s control) SandboxGetFromNameV2(
	_ context.Context, r *pb.SandboxGetFromNameRequest,
) (*pb.SandboxGetFromNameResponse, error) {
	return withBox(s.Server, r.GetSandboxName(), func(b *box) (*pb.SandboxGetFromNameResponse, error) {
		return pb.SandboxGetFromNameResponse_builder{SandboxId: b.id}.Build(), nil
	})
}

func (s control) SandboxGetFromName(
	context.Context, *pb.SandboxGetFromNameRequest,
) (*pb.SandboxGetFromNameResponse, error) {
	return nil, status.Error(codes.NotFound, "no such sandbox")
}

//nolint:revive // Modal's name
func (s control) SandboxGetTaskIdV2(
	_ context.Context, r *pb.SandboxGetTaskIdRequest,
) (*pb.SandboxGetTaskIdResponse, error) {
	return withBox(s.Server, r.GetSandboxId(), func(b *box) (*pb.SandboxGetTaskIdResponse, error) {
		return pb.SandboxGetTaskIdResponse_builder{TaskId: &b.id, TaskResult: b.result}.Build(), nil
	})
}

// SandboxGetCommandRouterAccess must say https, though the SDK dials loopback in plain text.
func (s control) SandboxGetCommandRouterAccess(
	context.Context, *pb.SandboxGetCommandRouterAccessRequest,
) (*pb.SandboxGetCommandRouterAccessResponse, error) {
	return pb.SandboxGetCommandRouterAccessResponse_builder{Jwt: s.jwt, Url: "https://" + s.address}.Build(), nil
}

func (s control) SandboxWaitV2(_ context.Context, r *pb.SandboxWaitRequest) (*pb.SandboxWaitResponse, error) {
	return withBox(s.Server, r.GetSandboxId(), func(b *box) (*pb.SandboxWaitResponse, error) {
		return pb.SandboxWaitResponse_builder{Result: b.result}.Build(), nil
	})
}

func (s control) SandboxTerminateV2(
	_ context.Context, r *pb.SandboxTerminateRequest,
) (*pb.SandboxTerminateResponse, error) {
	return withBox(s.Server, r.GetSandboxId(), func(b *box) (*pb.SandboxTerminateResponse, error) {
		s.end(b, pb.GenericResult_GENERIC_STATUS_TERMINATED)
		return &pb.SandboxTerminateResponse{}, nil
	})
}

func (s control) SandboxGetExitSnapshotV2(
	_ context.Context, r *pb.SandboxGetExitSnapshotRequest,
) (*pb.SandboxGetExitSnapshotResponse, error) {
	return withBox(s.Server, r.GetSandboxId(), func(b *box) (*pb.SandboxGetExitSnapshotResponse, error) {
		if b.exitSnapshot == "" {
			return nil, status.Error(codes.InvalidArgument, "exit snapshots are not enabled")
		}
		success := pb.SandboxGetExitSnapshotResponse_Success_builder{ImageId: b.exitSnapshot}.Build()
		return pb.SandboxGetExitSnapshotResponse_builder{Success: success}.Build(), nil
	})
}
