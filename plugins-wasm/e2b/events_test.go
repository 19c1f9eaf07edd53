package main

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hermbox/hermbox/abi"
)

func stream(messages ...string) io.ReadCloser {
	var all []byte
	for _, message := range messages {
		framed := frame([]byte(message))
		if !strings.Contains(message, `"event"`) {
			framed[0] = lastFrame
		}
		all = append(all, framed...)
	}
	return io.NopCloser(iotest.OneByteReader(strings.NewReader(string(all))))
}

const (
	started = `{"event":{"start":{"pid":8}}}`
	printed = `{"event":{"data":{"stdout":"aGkK"}}}`
)

func TestFollowGivesOutputAndExitCode(t *testing.T) {
	for end, want := range map[string]int{
		`{"exitCode":3,"exited":true,"status":"exit status 3","error":"exit status 3"}`: 3,
		`{"exited":true,"status":"exit status 0"}`:                                      0,
		`{"exitCode":-1,"status":"signal: killed"}`:                                     137,
		`{"exitCode":-1,"status":"signal: segmentation fault (core dumped)"}`:           139,
		`{"exitCode":-1,"status":"signal: signal 40"}`:                                  255,
	} {
		var output strings.Builder
		spaced, escaped := `{"event": {"data": {"stderr": "aGkK"}}}`, `{"event":{"data":{"stdout":"Pz8\/"}}}`
		got, err := follow(stream(started, printed, spaced, escaped, `{"event":{"end":`+end+`}}`, `{}`), &output)
		if got != want || err != nil || output.String() != "hi\nhi\n???" {
			t.Errorf("%s: got %d, %q, %v", end, got, output.String(), err)
		}
	}
}

func TestFollowNeverAssumesSuccess(t *testing.T) {
	for _, test := range []struct {
		body  io.ReadCloser
		kind  abi.Kind
		words string
	}{
		{stream(started, printed), abi.Unreachable, "EOF"},
		{stream(started, `{}`), abi.Unreachable, "no exit code"},
		{stream(started, `{"error":{"code":"deadline_exceeded"}}`), abi.Unreachable, "deadline_exceeded"},
		{stream(started, `{"error":{"code":"not_found"}}`), abi.Unreachable, "not_found"},
		{stream(`{"error":{"code":"invalid_argument","message":"no /bin/sh"}}`), abi.Unsupported, "no /bin/sh"},
		{io.NopCloser(strings.NewReader("<html>")), abi.Unreachable, "e2b_sandbox_url"},
	} {
		_, err := follow(test.body, io.Discard)
		if got := abi.AsError(err); got == nil || got.Kind != test.kind || !strings.Contains(got.Message, test.words) {
			t.Errorf("want %s with %q, got %#v", test.kind, test.words, got)
		}
	}
}
