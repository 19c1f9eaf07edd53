package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// envd speaks Connect: each message is a byte of flags, its length in four bytes, and JSON.
const (
	headerSize = 5
	lastFrame  = 2 // the flag of the message that ends a stream, and may hold an error
	maxFrame   = 4 << 20
)

func frame(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

func readFrame(from io.Reader) (flags byte, message []byte, _ error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return 0, nil, err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > maxFrame {
		return 0, nil, errors.New("it is not a stream of envd's events; check terminal.e2b_sandbox_url")
	}
	message = make([]byte, length)
	_, err := io.ReadFull(from, message)
	return header[0], message, err
}

// An event is one message of a process's stream.
type event struct {
	Event struct {
		Start *struct{}
		Data  struct{ Stdout, Stderr []byte }
		End   *end
	}
	Error *struct{ Code, Message string }
}

// decodeEvent goes round the JSON decoder for output, since that is slow in a plugin.
func decodeEvent(message []byte) (e event, err error) {
	if rest, ok := bytes.CutPrefix(message, []byte(`{"event":{"data":{"stdout":"`)); ok {
		if text, ok := bytes.CutSuffix(rest, []byte(`"}}}`)); ok {
			if e.Event.Data.Stdout, err = base64.StdEncoding.AppendDecode(nil, text); err == nil {
				return e, nil
			}
		}
	}
	err = json.Unmarshal(message, &e)
	return e, err
}

// An end has no exit code for success, and -1 after a signal, which only its status names.
type end struct {
	ExitCode int
	Status   string
}

// signals are those that end a process, as Go describes them.
var signals = map[string]int{
	"hangup": 1, "interrupt": 2, "quit": 3, "illegal instruction": 4, "aborted": 6, "bus error": 7,
	"floating point exception": 8, "killed": 9, "user defined signal 1": 10, "segmentation fault": 11,
	"user defined signal 2": 12, "broken pipe": 13, "alarm clock": 14, "terminated": 15,
}

func (e end) exitCode() int {
	if e.ExitCode >= 0 {
		return e.ExitCode
	}
	name := strings.TrimSuffix(strings.TrimPrefix(e.Status, "signal: "), " (core dumped)")
	if number, ok := signals[name]; ok {
		return 128 + number
	}
	return 255
}

// follow passes on a process's output as it comes, and returns its exit code. The process may
// have started, so no error from here says that the sandbox is gone.
func follow(body io.ReadCloser, output io.Writer) (exitCode int, _ error) {
	defer body.Close()
	frames := bufio.NewReaderSize(body, abi.MaxData)
	var (
		started bool
		ended   *end
	)
	for {
		flags, message, err := readFrame(frames)
		var next event
		if err == nil {
			next, err = decodeEvent(message)
		}
		switch {
		case ended != nil && (err != nil || flags&lastFrame != 0):
			_, _ = io.Copy(io.Discard, frames) // so that the connection can serve again
			return ended.exitCode(), nil
		case err != nil:
			return 0, brokeOff(err)
		case next.Error != nil && !started && next.Error.Code == "invalid_argument":
			return 0, abi.Errorf(abi.Unsupported, "envd could not start a shell: %s", next.Error.Message).
				WithHint("check terminal.e2b_template")
		case next.Error != nil:
			return 0, brokeOff(fmt.Errorf("%s: %s", next.Error.Code, next.Error.Message))
		case flags&lastFrame != 0:
			return 0, brokeOff(errors.New("it has no exit code"))
		case next.Event.Start != nil:
			started = true
		case next.Event.End != nil:
			ended = next.Event.End
		}
		if _, err := output.Write(append(next.Event.Data.Stdout, next.Event.Data.Stderr...)); err != nil {
			return 0, err
		}
	}
}

func brokeOff(cause error) error {
	return abi.Errorf(abi.Unreachable, "the command's stream broke off: %v", cause).
		WithHint("the command may have run; check before running it again")
}
