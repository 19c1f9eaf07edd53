package guest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hermbox/hermbox/abi"
)

// A Host is a plugin's only way to the outside. The clock, time.Sleep and
// crypto/rand need no help from it.
//
// A plugin imports just the host functions that its code calls, which is what the
// host compares with the manifest.
type Host struct {
	// Fake, if set, answers in place of the host. It is for unit tests, and
	// package guesttest has one. Blocks have the form described at [abi.FuncLog].
	Fake func(function string, block []byte) []byte
}

// Logf writes a line to the operator's debug log. Lines past the host's limit are
// dropped.
func (h Host) Logf(format string, args ...any) {
	_, _, _ = call[abi.None](h, abi.FuncLog, importLog, abi.LogRequest{Message: fmt.Sprintf(format, args...)}, nil)
}

// Stream returns the stream that a handle stands for.
func (h Host) Stream(handle abi.Handle) *Stream { return &Stream{host: h, handle: handle} }

// Wait blocks until one of the handles can be read, and returns it. After a
// timeout other than zero it returns zero.
func (h Host) Wait(timeout time.Duration, handles ...abi.Handle) (abi.Handle, error) {
	millis := int((timeout + time.Millisecond - 1) / time.Millisecond)
	request := abi.WaitRequest{Handles: handles, TimeoutMS: millis}
	result, _, err := call[abi.WaitResult](h, abi.FuncWait, importWait, request, nil)
	return result.Ready, err
}

// Splice has the host copy from one handle to another in the background, far
// faster than a plugin could. Read the returned handle to learn how it ended.
func (h Host) Splice(to, from abi.Handle) (abi.Handle, error) {
	request := abi.SpliceRequest{From: from, To: to}
	result, _, err := call[abi.HandleResult](h, abi.FuncSplice, importSplice, request, nil)
	return result.Handle, err
}

// SpliceField is [Host.Splice] for a service that wraps output in JSON objects: only the
// text of one field of each is copied. Decode the objects from the returned stream, where
// that field holds the text's length in bytes.
func (h Host) SpliceField(to, from abi.Handle, field string) (*Stream, error) {
	request := abi.SpliceRequest{From: from, To: to, Field: field}
	result, _, err := call[abi.HandleResult](h, abi.FuncSplice, importSplice, request, nil)
	if err != nil {
		return nil, err
	}
	return h.Stream(result.Handle), nil
}

// Finish waits for splices to end, and returns the first error among them.
func (h Host) Finish(splices ...abi.Handle) (err error) {
	for _, handle := range splices {
		outcome := h.Stream(handle)
		_, copyErr := io.Copy(io.Discard, outcome)
		closeErr := outcome.Close()
		err = cmp.Or(err, copyErr, closeErr)
	}
	return err
}

// Run runs a template that has no {command}, and returns its exit code and output. It
// needs the process capability.
func (h Host) Run(template string) (abi.ProcessResult, error) {
	request := abi.ProcessRequest{Template: template}
	result, _, err := call[abi.ProcessResult](h, abi.FuncProcessRun, importProcessRun, request, nil)
	return result, err
}

// RunCommand runs the host's command through a template that ends in {command}, and
// waits for it. It needs the process capability.
func (h Host) RunCommand(template string, command abi.Handle) (abi.Executed, error) {
	request := abi.ProcessRequest{Template: template, Command: command}
	result, _, err := call[abi.Executed](h, abi.FuncProcessRun, importProcessRun, request, nil)
	return result, err
}

// RunConfined runs the host's command on this machine and waits for it. It needs
// the confined capability.
func (h Host) RunConfined(command abi.Handle) (abi.Executed, error) {
	request := abi.CommandRequest{Command: command}
	result, _, err := call[abi.Executed](h, abi.FuncConfinedRun, importConfinedRun, request, nil)
	return result, err
}

// CheckConfined reports what this machine can confine. It needs the confined
// capability.
func (h Host) CheckConfined() (abi.Diagnosis, error) {
	result, _, err := call[abi.Diagnosis](h, abi.FuncConfinedCheck, importConfinedCheck, abi.None{}, nil)
	return result, err
}

// A Stream reads or writes a handle. While it blocks, so does every goroutine of
// the plugin; use [Host.Wait] to serve several streams.
type Stream struct {
	host   Host
	handle abi.Handle
	unread []byte
}

// Handle returns the stream's handle, for [Host.Wait] and [Host.Splice].
func (s *Stream) Handle() abi.Handle { return s.handle }

// Read implements [io.Reader]. With a buffer of [abi.MaxData] bytes nothing is
// kept back, so [Host.Wait] stays accurate.
func (s *Stream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		request := abi.HandleRequest{Handle: s.handle}
		result, data, err := call[abi.ReadResult](s.host, abi.FuncRead, importRead, request, nil)
		if err != nil {
			return 0, err
		}
		if result.EOF {
			return 0, io.EOF
		}
		s.unread = data
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// Write implements [io.Writer].
func (s *Stream) Write(p []byte) (n int, err error) {
	for data := range slices.Chunk(p, abi.MaxData) {
		request := abi.HandleRequest{Handle: s.handle}
		if _, _, err := call[abi.None](s.host, abi.FuncWrite, importWrite, request, data); err != nil {
			return n, err
		}
		n += len(data)
	}
	return n, nil
}

// Close gives the handle back. The host closes whatever is left open when the
// handler returns.
func (s *Stream) Close() error {
	_, _, err := call[abi.None](s.host, abi.FuncClose, importClose, abi.HandleRequest{Handle: s.handle}, nil)
	return err
}

// call makes one host call, and returns its result and data.
func call[Result any](
	h Host, name string, function hostFunction, request any, data []byte,
) (result Result, _ []byte, _ error) {
	block, err := json.Marshal(request)
	if err != nil {
		return result, nil, err
	}
	if len(data) > 0 {
		block = append(append(block, 0), data...)
	}
	if h.Fake != nil {
		block = h.Fake(name, block)
	} else {
		block = exchange(function, block)
	}
	header, data, _ := bytes.Cut(block, []byte{0})
	reply := abi.Reply[Result]{Result: &result}
	if err := json.Unmarshal(header, &reply); err != nil {
		return result, nil, fmt.Errorf("reading the reply of %s: %w", name, err)
	}
	if reply.Error != nil {
		return result, nil, reply.Error
	}
	return result, data, nil
}

// A hostFunction takes and returns the offset of an Extism memory block.
type hostFunction func(uint64) uint64
