package hostfuncs

import (
	"io"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
)

func spliceField(t *testing.T, objects string) (output, rest string, _ error) {
	host, call := newRig(t, abi.Capabilities{}).startWith(t.Context())
	got := &collector{}
	read, err := io.ReadAll(must(host.SpliceField(call.AddWriter(got), call.AddReader(io.NopCloser(strings.NewReader(objects))), "data")))
	return got.String(), string(read), err
}

func TestFieldStaysOutOfThePlugin(t *testing.T) {
	const megabytes = 50
	line := `{"data":"` + strings.Repeat("x", 1<<20) + `"}` + "\n"
	output, rest, err := spliceField(t, strings.Repeat(line, megabytes)+`{"data":"é\n"} {"code":3,"data":{"a":1}}`)
	want := strings.Repeat(`{"data":1048576}`+"\n", megabytes) + `{"data":3}` + "\n" + `{"code":3,"data":{"a":1}}` + "\n"
	if err != nil || rest != want || output != strings.Repeat("x", megabytes<<20)+"é\n" {
		t.Errorf("%d bytes went out, and the plugin read %.2000q: %v", len(output), rest, err)
	}
}

func TestFieldOfBadObjects(t *testing.T) {
	for objects, want := range map[string]abi.Error{
		`{"data":"cut`: {Kind: abi.Unreachable, Message: "broke off"},
		`<html>`:       {Kind: abi.Unreachable, Message: "not JSON"},
		`{"data":"` + strings.Repeat("x", 2*maxObject) + `"}`: {Kind: abi.LimitExceeded, Message: "4 MiB"},
	} {
		output, _, err := spliceField(t, `{"data":"whole"}`+objects)
		if wantError(t, err, want.Kind, want.Message); output != "whole" {
			t.Errorf("%.20q went out", output)
		}
	}
}
