//go:build linux

package fakemodal

import (
	"context"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type router struct {
	pb.UnimplementedTaskCommandRouterServer
	*Server
}

// A process outlives the connection that started it, as Modal's do.
type process struct {
	cmd            *exec.Cmd
	done           chan struct{}
	stdout, stderr *output

	mu      sync.Mutex
	stdin   io.WriteCloser
	written uint64
}

// An output keeps all that was written, so that a reader can resume at any offset.
type output struct {
	mu    sync.Mutex
	data  []byte
	grown chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data = append(o.data, p...)
	close(o.grown)
	o.grown = make(chan struct{})
	return len(p), nil
}

func (o *output) from(offset uint64) (data []byte, grown <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	data = o.data[offset:]
	return data[:min(len(data), 256<<10)], o.grown
}

func (s *Server) process(id string) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.processes[id]; p != nil {
		return p, nil
	}
	return nil, status.Error(codes.NotFound, "no such exec")
}

func (s router) TaskExecStart(_ context.Context, r *pb.TaskExecStartRequest) (*pb.TaskExecStartResponse, error) {
	return withBox(s.Server, r.GetTaskId(), func(b *box) (_ *pb.TaskExecStartResponse, err error) {
		if b.result != nil {
			return nil, status.Error(codes.NotFound, "the task has finished")
		}
		argv := r.GetCommandArgs()
		p := &process{
			cmd: exec.Command(argv[0], argv[1:]...), done: make(chan struct{}),
			stdout: &output{grown: make(chan struct{})}, stderr: &output{grown: make(chan struct{})},
		}
		p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = p.stdout, p.stderr, time.Second
		if p.stdin, err = p.cmd.StdinPipe(); err != nil {
			return nil, err
		}
		if err := b.start(p.cmd); err != nil {
			return nil, err
		}
		s.processes[r.GetExecId()] = p
		go func() {
			defer close(p.done)
			_ = p.cmd.Wait() // TaskExecWait reports how it ended
		}()
		return &pb.TaskExecStartResponse{}, nil
	})
}

func (s router) TaskExecStdinWrite(
	_ context.Context, r *pb.TaskExecStdinWriteRequest,
) (*pb.TaskExecStdinWriteResponse, error) {
	p, err := s.process(r.GetExecId())
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.GetOffset() != p.written {
		return nil, status.Error(codes.InvalidArgument, "the offset is wrong")
	}
	if _, err := p.stdin.Write(r.GetData()); err != nil {
		return nil, status.Error(codes.FailedPrecondition, "stdin is closed")
	}
	if p.written += uint64(len(r.GetData())); r.GetEof() {
		p.stdin.Close()
	}
	return &pb.TaskExecStdinWriteResponse{}, nil
}

func (s router) TaskExecStdioRead(
	r *pb.TaskExecStdioReadRequest, stream grpc.ServerStreamingServer[pb.TaskExecStdioReadResponse],
) error {
	p, err := s.process(r.GetExecId())
	if err != nil {
		return err
	}
	o := p.stdout
	if r.GetFileDescriptor() == pb.TaskExecStdioFileDescriptor_TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDERR {
		o = p.stderr
	}
	for offset, ended := r.GetOffset(), false; ; {
		data, grown := o.from(offset)
		if len(data) > 0 {
			offset += uint64(len(data))
			if err := stream.Send(pb.TaskExecStdioReadResponse_builder{Data: data}.Build()); err != nil {
				return err
			}
			if err := s.cut(); err != nil {
				return err
			}
			continue
		} else if ended {
			return nil
		}
		select {
		case <-grown:
		case <-p.done:
			ended = true
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

func (s *Server) cut() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cuts == 0 {
		return nil
	}
	s.cuts--
	return status.Error(codes.Unavailable, "the stream was cut")
}

func (s router) TaskExecWait(ctx context.Context, r *pb.TaskExecWaitRequest) (*pb.TaskExecWaitResponse, error) {
	p, err := s.process(r.GetExecId())
	if err != nil {
		return nil, err
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if ending := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ending.Signaled() {
		return pb.TaskExecWaitResponse_builder{Signal: new(int32(ending.Signal()))}.Build(), nil
	}
	return pb.TaskExecWaitResponse_builder{Code: new(int32(p.cmd.ProcessState.ExitCode()))}.Build(), nil
}

func (s router) TaskSnapshotFilesystem(
	_ context.Context, r *pb.TaskSnapshotFilesystemRequest,
) (*pb.TaskSnapshotFilesystemResponse, error) {
	return withBox(s.Server, r.GetTaskId(), func(b *box) (*pb.TaskSnapshotFilesystemResponse, error) {
		id, err := s.snapshot(b)
		return pb.TaskSnapshotFilesystemResponse_builder{ImageId: id}.Build(), err
	})
}
